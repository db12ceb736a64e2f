// The address says by name what the page shows, so that it can be reloaded, shared and gone back to:
// #model=decoder&target=edge&part=kernels&layer=layers.{0,1}.mlp&search=matmul&place=host
// Each step of the browser's history also keeps the reader's place, which only fits this very page.

const asked = () => new URLSearchParams(location.hash.slice(1));

/** Returns the present address with some keys changed. An empty value removes its key. */
function address(changes) {
  const keys = new URLSearchParams({ model: "", target: "", part: "", ...Object.fromEntries(asked()), ...shownNames(), ...changes });
  for (const [key, value] of [...keys]) if (!value) keys.delete(key);
  return `#${keys}`.replace(/%7B|%7D|%2C/g, decodeURIComponent);
}

/** Changes a filter. It makes no step in the browser's history. */
function amend(changes) {
  history.replaceState(null, "", address(changes));
  filters.forEach((update) => update());
  notePlace();
}

/** Goes to an address, from which Back returns to the present place. */
function go(hash) {
  notePlace();
  history.pushState(null, "", hash);
  return follow();
}

/** Returns the matching elements, without those of other views and those that Plotly makes. */
function inPage(selector) {
  return [...document.querySelectorAll(selector)].filter((element) => !element.closest(".chart, .view[hidden]"));
}

const focusable = () => inPage("a, button, input, select, summary, h2, tr, .scroll, .ir");

function isInWindow(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function notePlace() {
  if (!("settled" in bar.dataset)) return; // the page still shows the step before
  const focused = document.activeElement;
  const place = {
    scroll: scrollY,
    focus: isInWindow(focused) ? focusable().indexOf(focused) : -1,
    folds: inPage("details").map((fold) => fold.open),
    expanded: inPage('[aria-expanded="true"]').map((control) => control.dataset.key),
  };
  history.replaceState(place, "");
}

/** Puts the reader where they were. Moving the focus may scroll, so that comes first. */
function comeBack({ scroll, focus, folds }) {
  inPage("details").forEach((fold, at) => (fold.open = folds[at] ?? fold.open));
  const control = focusable()[focus];
  if (control) giveFocus(control);
  else document.activeElement.blur();
  scrollTo(0, scroll);
}

/** A heading or a row takes the focus too, although Tab does not stop at it. */
function giveFocus(element, options) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus(options);
}

/** Scrolls to an element, and takes the keyboard's focus along. */
function jumpTo(element, block = "start") {
  giveFocus(element.querySelector("h2") ?? element, { preventScroll: true });
  element.scrollIntoView({ block, inline: "start" });
}
