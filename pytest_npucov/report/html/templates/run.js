// Shows the view that the address names, and draws each chart when it comes near the screen.

const views = [...document.querySelectorAll(".view")];
const [bar, chooser, stray] = ["views", "chooser", "stray"].map((id) => document.getElementById(id));
const jumps = document.querySelectorAll("[data-jump]");
let current, loading, watcher, openTree;
let filters = []; // the functions that bring the parts of the current view in line with the address

const shownNames = () => ({ model: current.dataset.model, target: current.dataset.target });
const partsOf = (view) => [...view.querySelectorAll("[data-part]")];
const partOf = (view, name) => partsOf(view).find((part) => part.dataset.part === name);

async function show(view) {
  current = view;
  filters = [];
  chooser.selectedIndex = views.indexOf(view);
  watcher?.disconnect();
  eraseCharts();
  views.forEach((other) => (other.hidden = other !== view));
  jumps.forEach((jump) => (jump.hidden = !partOf(view, jump.dataset.jump)));

  const { charts, layers, records } = await unpack(view);
  if (view !== current) return;
  const elements = view.querySelectorAll(".chart");
  const drawIn = (element) => draw(element, charts[element.dataset.chart]);
  elements.forEach((element) => keepRoom(element, charts[element.dataset.chart]));
  watcher?.disconnect();
  watcher = whenNear(elements, drawIn);
  openTree = layerTree(partOf(view, "layers"), layers);
  filters = [
    ...Object.entries(records).map(([name, rows]) => searchTable(partOf(view, name), rows)),
    ...[...view.querySelectorAll("[data-widths]")].map((control) => widthsSwitch(control, drawIn)),
    () => tell(whatIsMissing(layers)),
  ];
}

function widthsSwitch(control, drawIn) {
  const element = control.closest("section").querySelector(".chart");
  control.onchange = () => amend({ part: "lowering", widths: control.value });
  return () => {
    control.value = asked().get("widths") === "flops" ? "flops" : "";
    const name = control.value ? "sankey-flops" : "sankey";
    if (name === element.dataset.chart) return;
    element.dataset.chart = name;
    drawIn(element);
  };
}

/** Returns in words what the address names and this report lacks, as an earlier run's link may. */
function whatIsMissing(layers) {
  const { model, target, part, layer, open } = Object.fromEntries(asked());
  const shown = shownNames();
  if (model && (model !== shown.model || (target && target !== shown.target))) {
    return `This report has no view of ${model}${target ? ` on ${target}` : ""}.`;
  }
  if ((layer || open) && !layers.map(pathOf).some(namedLayerTest())) {
    return `${shown.model} has no layer ${layer ?? open}.`;
  }
  return part && !partOf(current, part) ? `${shown.model} on ${shown.target} has no part "${part}".` : "";
}

/** The notice is in the bar, so that it shows wherever the address leads. */
function tell(notice) {
  stray.hidden = !notice;
  stray.textContent = notice;
  measureBar();
}

function measureBar() {
  document.documentElement.style.setProperty("--bar-height", `${bar.offsetHeight}px`);
}

async function follow() {
  delete bar.dataset.settled;
  const { hash } = location;
  const { model, target, part } = Object.fromEntries(asked());
  const ofModel = views.filter((view) => view.dataset.model === model);
  const view = ofModel.find((view) => view.dataset.target === target) ?? ofModel[0] ?? views[0];
  if (view !== current) loading = show(view);
  await loading;
  if (view !== current || hash !== location.hash) return; // the reader has gone on meanwhile
  openTree(history.state?.expanded);
  filters.forEach((update) => update());

  const section = partOf(view, part) ?? view;
  const layer = part === "layers" && section.querySelector(".chosen");
  if (history.state) {
    comeBack(history.state);
  } else if (hash) {
    const isChoosing = document.activeElement === chooser;
    if (layer) jumpTo(layer, "center");
    else jumpTo(section);
    if (isChoosing) chooser.focus({ preventScroll: true }); // the arrow keys go on through the list
  }
  bar.dataset.settled = "";
  notePlace();
}

/** Returns the name of the part that is being read: the address's, unless it was scrolled away. */
function partInSight() {
  const middle = innerHeight / 2;
  const named = partOf(current, asked().get("part"));
  const reachesMiddle = (part) => part.getBoundingClientRect().bottom > middle;
  const isBelowBar = (part) => part.getBoundingClientRect().bottom > bar.offsetHeight;
  if (named && isInWindow(named) && isBelowBar(named)) return named.dataset.part;
  if (current.getBoundingClientRect().top > 0) return "";
  return partsOf(current).find(reachesMiddle)?.dataset.part ?? "";
}

/** Goes to the same part of another view. What was sought in this one would find nothing there. */
function choose(view) {
  const { model, target } = view.dataset;
  const changes = { model, target, part: partInSight() };
  const ofModel = model === current.dataset.model ? [] : ["layer", "open"];
  const ofTables = ["search", "place", "rows"].flatMap((key) => [key, `dispatch-${key}`]);
  for (const key of [...ofModel, ...ofTables]) changes[key] = "";
  go(address(changes));
}

for (const copy of document.querySelectorAll(".copy")) {
  copy.hidden = false;
  copy.onclick = async () => {
    const command = copy.previousElementSibling;
    getSelection().selectAllChildren(command);
    try {
      await navigator.clipboard.writeText(command.textContent);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected: copy it now"; // a page that is served without TLS has no clipboard
    }
  };
}

if (views.length) {
  history.scrollRestoration = "manual"; // the browser would scroll before the tables are filled
  addEventListener("popstate", follow);
  addEventListener("beforeunload", notePlace);
  // Nothing announces Back or Forward, so the place is noted whenever the reader pauses.
  let pause;
  const noteSoon = () => {
    clearTimeout(pause);
    pause = setTimeout(notePlace, 150);
  };
  for (const type of ["scroll", "focusin", "toggle"]) addEventListener(type, noteSoon, true);

  addEventListener("click", (event) => {
    const link = event.target.closest?.('a[href^="#"]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.hash);
  });
  for (const jump of jumps) jump.onclick = () => go(address({ part: jump.dataset.jump }));
  chooser.onchange = () => choose(views[chooser.selectedIndex]);
  new ResizeObserver(measureBar).observe(bar);
  follow();
}
