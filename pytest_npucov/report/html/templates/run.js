// Shows one view at a time, and draws each chart when it comes near the screen.

const views = [...document.querySelectorAll(".view")];
const chooser = document.getElementById("chooser");
const jumps = document.querySelectorAll("[data-jump]");
let current, watcher;

async function show(at) {
  const view = views[at];
  if (!view || view === current) return;
  current = view;
  chooser.selectedIndex = at;
  watcher?.disconnect();
  eraseCharts();
  views.forEach((other) => (other.hidden = other !== view));
  const part = (name) => view.querySelector(`[data-part="${name}"]`);
  for (const jump of jumps) {
    const section = part(jump.dataset.jump);
    jump.hidden = !section;
    jump.onclick = () => section.scrollIntoView();
  }

  const { charts, layers, kernels } = await unpack(view);
  if (view !== current) return;
  layerTree(part("layers"), layers, kernelTable(part("kernels"), kernels));
  const drawIn = (element) => draw(element, charts[element.dataset.chart]);
  watcher?.disconnect();
  watcher = new IntersectionObserver(
    (entries, observer) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        observer.unobserve(target);
        drawIn(target);
      }
    },
    { rootMargin: "100px" },
  );
  view.querySelectorAll(".chart").forEach((element) => watcher.observe(element));
  for (const control of view.querySelectorAll("[data-switch]")) {
    control.onchange = () => {
      const element = control.closest("section").querySelector(".chart");
      element.dataset.chart = control.value;
      drawIn(element);
    };
  }
}

function follow(hash) {
  const at = Number(/^#view-(\d+)$/.exec(hash)?.[1]);
  show(views[at] ? at : 0);
  views[at]?.scrollIntoView();
}

if (views.length) {
  addEventListener("hashchange", () => follow(location.hash));
  // A link to the view that is already chosen changes no hash.
  for (const link of document.querySelectorAll('a[href^="#view-"]')) {
    link.onclick = () => follow(link.hash);
  }
  chooser.onchange = () => (location.hash = `view-${chooser.selectedIndex}`);
  follow(location.hash);
}
