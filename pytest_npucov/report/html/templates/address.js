// The address says by name what the page shows, so that it can be reloaded, shared and gone back to:
// #model=decoder&target=edge&part=kernels&layer=layers.{0,1}.mlp&search=matmul&place=host

const asked = () => new URLSearchParams(location.hash.slice(1));

/** Returns the present address with some keys changed. An empty value removes its key. */
function address(changes) {
  const keys = new URLSearchParams({ ...shownNames(), ...Object.fromEntries(asked()), ...changes });
  for (const [key, value] of [...keys]) if (!value) keys.delete(key);
  return `#${keys}`.replace(/%7B|%7D|%2C/g, decodeURIComponent);
}

/** Notes a change of filter. It makes no step in the browser's history. */
function amend(changes) {
  history.scrollRestoration = "manual";
  history.replaceState(null, "", address({ ...shownNames(), ...changes }));
}

/** Goes to an address, and notes where the reader was, for Back. */
function go(hash, control) {
  history.scrollRestoration = "manual";
  const key = control.dataset.key ?? control.getAttribute("href");
  history.replaceState({ scroll: scrollY, key, nth: controlsOf(key).indexOf(control) }, "");
  history.pushState(null, "", hash);
  return follow();
}

function controlsOf(key) {
  const controls = [...document.querySelectorAll("a, [data-key]")];
  return controls.filter((control) => (control.dataset.key ?? control.getAttribute("href")) === key);
}

/** Puts the reader back on the link that they left by. */
function comeBack({ scroll, key, nth }) {
  const control = controlsOf(key)[nth];
  for (let fold = control; (fold = fold?.parentElement?.closest("details")); ) fold.open = true;
  scrollTo(0, scroll);
  control?.focus();
}

/** Scrolls to an element, and takes the keyboard's focus along. */
function jumpTo(element, block = "start") {
  const heading = element.querySelector("h2") ?? element;
  heading.tabIndex = -1;
  heading.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}
