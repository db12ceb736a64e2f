"use strict";

const drawnCharts = new Map();
const narrow = matchMedia("(max-width: 700px)");

// From a blob, the library is compiled off the main thread, so the tables work meanwhile. The
// comment asks V8 to compile it in one pass.
const library = new Promise((onload) => {
  const parts = ["//# allFunctionsCalledOnLoad\n", document.getElementById("plotly").textContent];
  const src = URL.createObjectURL(new Blob(parts, { type: "text/javascript;charset=utf-8" }));
  document.head.append(Object.assign(document.createElement("script"), { src, onload }));
});

/** The data that the report compressed into an element. */
function unpack(element) {
  const bytes = Uint8Array.from(atob(element.dataset.packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

function theme() {
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(`--${name}`).trim();
  const axis = {
    automargin: true,
    gridcolor: colour("line"),
    zerolinecolor: colour("line"),
    ticklabelstandoff: 6,
    title: { standoff: 10 },
  };
  return {
    layout: {
      font: { family: style.fontFamily, size: 12, color: colour("text") },
      paper_bgcolor: colour("card"),
      plot_bgcolor: colour("card"),
      margin: { t: 36, r: 16, b: 16, l: 16 },
      hovermode: "closest",
      hoverlabel: { align: "left", bgcolor: colour("card"), font: { color: colour("text") } },
      modebar: { bgcolor: colour("card"), color: colour("muted"), activecolor: colour("text") },
      xaxis: axis,
      yaxis: axis,
    },
  };
}

/** Returns a chart's layout. On a narrow screen, a legend beside or above it would leave it no room. */
function fitted({ data, layout }) {
  if (!narrow.matches || !layout.legend) return layout;
  const longest = Math.max(...data.map(({ name }) => name.length));
  const columns = Math.max(1, Math.floor((innerWidth - 60) / (50 + 7 * longest)));
  const below = { orientation: "h", xref: "container", x: 0, yref: "container", y: 0, yanchor: "bottom" };
  const legend = { ...layout.legend, ...below, maxheight: 1 };
  return { ...layout, legend, height: layout.height + 20 * Math.ceil(data.length / columns) };
}

/** Gives a chart its size before it is drawn, so that nothing moves when it is. */
function keepRoom(element, figure) {
  const { height, meta } = fitted(figure);
  // A chart whose labels need more room than there is keeps that room, and scrolls sideways.
  element.style.minWidth = `${meta?.least_width ?? 0}px`;
  element.style.height = element.style.minHeight = `${height}px`;
}

async function draw(element, figure) {
  drawnCharts.set(element, figure);
  keepRoom(element, figure);
  await library;
  if (drawnCharts.get(element) !== figure) return; // another view was chosen meanwhile
  const { data, layout } = structuredClone({ ...figure, layout: fitted(figure) }); // Plotly writes into it
  // Only buttons that stay on this machine.
  const modeBarButtons = [["toImage", "resetViews"]];
  const config = { responsive: true, displaylogo: false, showTips: false, modeBarButtons };
  await Plotly.newPlot(element, data, { ...layout, template: theme() }, config);
  element.dataset.drawn = "";
}

/** Calls a function once for each element, when it comes near the screen. */
function whenNear(elements, action) {
  const watcher = new IntersectionObserver(
    (entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        watcher.unobserve(target);
        action(target);
      }
    },
    { rootMargin: "100px" },
  );
  elements.forEach((element) => watcher.observe(element));
  return watcher;
}

function eraseCharts() {
  for (const element of drawnCharts.keys()) {
    window.Plotly?.purge(element);
    delete element.dataset.drawn;
  }
  drawnCharts.clear();
}

for (const media of [narrow, matchMedia("(prefers-color-scheme: dark)")]) {
  media.addEventListener("change", () => drawnCharts.forEach((figure, element) => draw(element, figure)));
}

// A browser leaves a control where it is if any of it shows in a box that scrolls sideways.
addEventListener("keyup", ({ key, target }) => {
  if (key === "Tab" && target.closest(".scroll, .jumps")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
});
