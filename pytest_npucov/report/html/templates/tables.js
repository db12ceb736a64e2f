// The layer tree and the kernel table. Names only ever become text nodes.

const PAGE_ROWS = 25;
const WORD_COLUMNS = 4;
const TIME_COLUMN = 6;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function button(className, text, onclick) {
  return Object.assign(make("button", className, text), { type: "button", onclick });
}

/** A long path wraps at its dots. */
function breakable(path) {
  return path.split(/(?=\.)/).flatMap((part) => [part, make("wbr", "")]);
}

function layerTree(section, layers, listKernels) {
  const children = layers.map(() => []);
  layers.forEach((layer, at) => at && children[layer.parent].push(at));
  const open = new Set([...layers.keys()].filter((at) => layers[at].open));

  // A child that is nearly all of its parent says nothing new, so opening goes on through it.
  function unfold(at) {
    open.add(at);
    const isAll = (child) => children[at].length === 1 || layers[child].share > 0.9 * layers[at].share;
    children[at].filter(isAll).forEach(unfold);
  }

  function row(at, depth) {
    const layer = layers[at];
    let name = make("span", "leaf", layer.name);
    if (children[at].length) {
      name = button("branch", layer.name, () => {
        if (!open.delete(at)) unfold(at);
        render();
        section.querySelector(`[data-at="${at}"]`).focus();
      });
      name.dataset.at = at;
      name.setAttribute("aria-expanded", open.has(at));
    }
    const first = make("td", "", name, " ", make("span", "muted", layer.class));
    first.style.paddingLeft = `${0.5 + 1.1 * depth}rem`;
    first.title = layer.path;
    if (layer.changed) first.append(" ", make("span", "badge updated", "changed"));
    const [kernels, host, ...figures] = layer.cells;
    const bar = make("div", "bar");
    bar.style.width = `${100 * layer.share}%`;
    return make(
      "tr",
      "",
      first,
      make("td", "r", button("link", kernels, () => listKernels(layer.path))),
      make("td", "r host", host),
      ...figures.map((figure) => make("td", "r", figure)),
      make("td", "share", bar),
    );
  }

  function render() {
    const rows = document.createDocumentFragment();
    const visit = (at, depth) => {
      rows.append(row(at, depth));
      if (open.has(at)) children[at].forEach((child) => visit(child, depth + 1));
    };
    visit(0, 0);
    section.querySelector("tbody").replaceChildren(rows);
  }

  unfold(0);
  render();
}

/** Returns a function that narrows the table to a module. */
function kernelTable(section, kernels) {
  const find = (selector) => section.querySelector(selector);
  const [search, place, scope, further] = ["input", "select", ".scope", ".further"].map(find);
  const headers = [...section.querySelectorAll("th")];
  const collator = new Intl.Collator("en", { numeric: true });
  const texts = kernels.map(({ cells, op }) => [...cells.slice(0, WORD_COLUMNS), op].join(" ").toLowerCase());
  let [column, direction, shown, within] = [TIME_COLUMN, -1, PAGE_ROWS, ""];

  function compare(a, b) {
    if (column < WORD_COLUMNS) return collator.compare(a.cells[column], b.cells[column]);
    // What is unknown may be the largest, so it is not sorted as zero.
    const [x, y] = [a, b].map(({ keys }) => keys[column - WORD_COLUMNS] ?? Number.MAX_VALUE);
    return x - y;
  }

  function row({ cells, op }) {
    const classes = ["c", "c", cells[2] === "host" ? "host" : "", "muted"];
    const parts = (cell, at) => (at === 1 ? breakable(cell) : [cell]);
    const element = make("tr", "", ...cells.map((cell, at) => make("td", classes[at] ?? "r", ...parts(cell, at))));
    element.firstChild.title = op;
    return element;
  }

  function render(rows = PAGE_ROWS) {
    shown = rows;
    const words = search.value.toLowerCase().split(/\s+/);
    const found = kernels.filter(
      ({ cells, layer }, at) =>
        (place.value === "call" ? cells[2] !== "load time" : cells[2] === place.value) &&
        (!within || `${layer}.`.startsWith(`${within}.`)) &&
        words.every((word) => texts[at].includes(word)),
    );
    found.sort((a, b) => direction * compare(a, b));
    find("tbody").replaceChildren(...found.slice(0, shown).map(row));
    find(".count").textContent = `${found.length.toLocaleString("en")} found`;
    further.hidden = found.length <= shown;
    scope.hidden = !within;
    scope.textContent = `in ${within} ×`;
    headers.forEach((header) => header.removeAttribute("aria-sort"));
    headers[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  }

  function narrow(path) {
    within = path;
    render();
  }

  headers.forEach((header, at) => {
    header.onclick = () => {
      direction = at === column ? -direction : at < WORD_COLUMNS ? 1 : -1;
      column = at;
      render();
    };
  });
  search.oninput = place.onchange = () => render();
  further.onclick = () => render(shown * 4);
  scope.onclick = () => narrow("");
  render();
  return (path) => {
    [search.value, place.value] = ["", "call"];
    narrow(path);
    section.scrollIntoView();
  };
}
