// Shows the view that the address names, and draws each chart when it comes near the screen.

const views = [...document.querySelectorAll(".view")];
const [bar, chooser, stray] = ["views", "chooser", "stray"].map((id) => document.getElementById(id));
const jumps = document.querySelectorAll("[data-jump]");
let current, updates, watcher;

const shownNames = () => ({ model: current.dataset.model, target: current.dataset.target });
const partOf = (view, name) => [...view.querySelectorAll("[data-part]")].find((part) => part.dataset.part === name);

/** Shows a view. Returns the functions that bring its parts in line with the address. */
async function show(view) {
  current = view;
  chooser.selectedIndex = views.indexOf(view);
  watcher?.disconnect();
  eraseCharts();
  views.forEach((other) => (other.hidden = other !== view));
  jumps.forEach((jump) => (jump.hidden = !partOf(view, jump.dataset.jump)));

  const { charts, layers, records } = await unpack(view);
  if (view !== current) return [];
  const drawIn = (element) => draw(element, charts[element.dataset.chart]);
  watcher?.disconnect();
  watcher = whenNear(view.querySelectorAll(".chart"), drawIn);
  return [
    layerTree(partOf(view, "layers"), layers),
    ...Object.entries(records).map(([name, rows]) => searchTable(partOf(view, name), rows)),
    ...[...view.querySelectorAll("[data-widths]")].map((control) => widthsSwitch(control, drawIn)),
  ];
}

function widthsSwitch(control, drawIn) {
  const element = control.closest("section").querySelector(".chart");
  const update = () => {
    control.value = asked().get("widths") === "flops" ? "flops" : "";
    const name = control.value ? "sankey-flops" : "sankey";
    if (name === element.dataset.chart) return;
    element.dataset.chart = name;
    drawIn(element);
  };
  control.onchange = () => {
    amend({ part: "lowering", widths: control.value });
    update();
  };
  return update;
}

async function follow() {
  const { hash } = location;
  const { model, target, part } = Object.fromEntries(asked());
  const ofModel = views.filter((view) => view.dataset.model === model);
  const named = target ? ofModel.find((view) => view.dataset.target === target) : ofModel[0];
  const view = named ?? ofModel[0] ?? views[0];
  stray.hidden = !model || Boolean(named);
  stray.textContent = `This report has no view of ${model}${target ? ` on ${target}` : ""}.`;
  if (view !== current) updates = show(view);
  const functions = await updates;
  if (view !== current || hash !== location.hash) return; // the reader has gone on meanwhile
  functions.forEach((update) => update());

  const section = partOf(view, part);
  const layer = part === "layers" && section.querySelector(".chosen");
  if (!stray.hidden) jumpTo(stray);
  else if (history.state) comeBack(history.state);
  else if (layer) jumpTo(layer, "center");
  else if (model && document.activeElement === chooser) view.scrollIntoView();
  else if (model) jumpTo(section ?? view);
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
  addEventListener("popstate", follow);
  addEventListener("click", (event) => {
    const link = event.target.closest?.('a[href^="#"]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.hash, link);
  });
  for (const jump of jumps) jump.onclick = () => go(address({ ...shownNames(), part: jump.dataset.jump }), jump);
  chooser.onchange = () => {
    const { model, target } = views[chooser.selectedIndex].dataset;
    const isSame = model === current.dataset.model;
    go(address({ model, target, part: "", ...(isSame ? {} : { layer: "" }) }), chooser);
  };
  // The bar's height depends on the window's width, and nothing may be scrolled under it.
  const keepClear = () => (document.documentElement.style.scrollPaddingTop = `${bar.offsetHeight + 4}px`);
  new ResizeObserver(keepClear).observe(bar);
  keepClear();
  follow();
}
