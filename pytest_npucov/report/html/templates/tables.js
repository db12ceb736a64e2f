// The layer tree, and the tables that can be searched. Names only ever become text nodes.

const PAGE_ROWS = 25;
const COMPARED_AT_ONCE = 4;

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

/** Returns a function that opens the tree at the layers which the address names. */
function layerTree(section, layers) {
  const children = layers.map(() => []);
  layers.forEach((layer, at) => at && children[layer.parent].push(at));
  const open = new Set([...layers.keys()].filter((at) => layers[at].is_open));
  const compared = new Set(); // the layers that show their old and new kernels
  let chosen = new Set();

  // A child that is nearly all of its parent says nothing new, so opening goes on through it.
  function unfold(at) {
    open.add(at);
    const isAll = (child) => children[at].length === 1 || layers[child].share > 0.9 * layers[at].share;
    children[at].filter(isAll).forEach(unfold);
  }

  /** Returns a button that takes a row out of a set, or has `add` put it in. */
  function toggle(className, text, at, set, add) {
    const control = button(className, text, () => {
      if (!set.delete(at)) add(at);
      render();
      section.querySelector(`[class="${className}"][data-at="${at}"]`).focus();
    });
    control.dataset.at = at;
    control.setAttribute("aria-expanded", set.has(at));
    return control;
  }

  function sidesRow({ level, old, new: now }, depth) {
    const side = (title, kernels, way) =>
      make(
        "div",
        way === "went" ? "old" : "new",
        make("div", "muted", `${title}, at ${level}${kernels.length ? "" : ": no kernels"}`),
        ...kernels.map(([text, differs]) => make("div", `change ${differs ? way : ""}`, text)),
      );
    const cell = make("td", "", make("div", "sides", side("Old", old, "went"), side("New", now, "came")));
    cell.colSpan = section.querySelectorAll("th").length;
    cell.style.setProperty("--depth", depth + 1);
    return make("tr", "", cell);
  }

  function row(at, depth) {
    const layer = layers[at];
    let name = make("span", "leaf", layer.name);
    if (children[at].length) {
      name = toggle("branch", layer.name, at, open, unfold);
    }
    const first = make("td", "", name, " ", make("span", "muted", layer.module_class));
    first.style.setProperty("--depth", depth);
    first.title = layer.path;
    if (layer.sides) first.append(" ", toggle("badge changed", layer.change, at, compared, () => compared.add(at)));
    else if (layer.change) first.append(" ", make("span", "badge changed", layer.change));
    if (layer.change_below && !open.has(at)) first.append(" ", make("span", "badge changed below", layer.change_below));
    const [kernels, host, ...figures] = layer.cells;
    const listing = make("a", "", kernels);
    const folded = layer.path.replace(/[{}]/g, "$&$&");
    listing.href = `#${new URLSearchParams({ ...shownNames(), part: "kernels", layer: folded })}`;
    listing.setAttribute("aria-label", `List the ${kernels} kernels of ${layer.path || layer.name}`);
    const bar = make("div", "bar");
    bar.style.width = `${100 * layer.share}%`;
    return make(
      "tr",
      chosen.has(at) ? "chosen" : "",
      first,
      make("td", "r", listing),
      make("td", "r host", host),
      ...figures.map((figure) => make("td", "r", figure)),
      make("td", "share", bar),
    );
  }

  function render() {
    const rows = document.createDocumentFragment();
    const visit = (at, depth) => {
      rows.append(row(at, depth));
      if (compared.has(at)) rows.append(sidesRow(layers[at].sides, depth));
      if (open.has(at)) children[at].forEach((child) => visit(child, depth + 1));
    };
    visit(0, 0);
    section.querySelector("tbody").replaceChildren(rows);
  }

  unfold(0);
  return () => {
    const name = asked().get("layer"); // the root's name stands for its own kernels alone
    const isNamed = name ? layerTest(name, false) : () => false;
    chosen = new Set([...layers.keys()].filter((at) => isNamed(layers[at].path || layers[at].name)));
    // A finding may name a block, whose changed layers are further down.
    const isWithin = name ? layerTest(name, true) : isNamed;
    const changed = [...layers.keys()].filter((at) => layers[at].sides && isWithin(layers[at].path || layers[at].name));
    const first = changed.slice(0, COMPARED_AT_ONCE);
    first.forEach((at) => compared.add(at));
    for (let at of [...chosen, ...first]) while ((at = layers[at].parent) !== null) open.add(at);
    render();
  };
}

/** Returns a function that sets the table's filters and order to those in the address. */
function searchTable(section, records) {
  const find = (selector) => section.querySelector(selector);
  const [search, place, scope, further] = ["input", "select", ".scope", ".further"].map(find);
  const { part, prefix, one, many } = section.dataset;
  const headers = [...section.querySelectorAll("table.records th")];
  const titles = headers.map((header) => header.textContent);
  const words = headers.filter((header) => header.className !== "r").length;
  const collator = new Intl.Collator("en", { numeric: true });
  const texts = records.map(({ cells, tip }) => [...cells.slice(0, words), tip].join(" ").toLowerCase());
  let column, direction, shown, within;

  function compare(a, b) {
    if (column < words) return collator.compare(a.cells[column], b.cells[column]);
    // What is unknown may be the largest, so it is not sorted as zero.
    const [x, y] = [a, b].map(({ figures }) => figures[column - words] ?? Number.MAX_VALUE);
    return x - y;
  }

  function row({ cells, tip }) {
    const cell = (text, at) =>
      headers[at].className === "c"
        ? make("td", "c", ...breakable(text))
        : make("td", text === "host" ? "host" : headers[at].className, text);
    return Object.assign(make("tr", "", ...cells.map(cell)), { title: tip });
  }

  function render(rows = PAGE_ROWS) {
    shown = rows;
    const [isSought, isWithin] = [searchTest(search.value), within ? layerTest(within, true) : () => true];
    const found = records.filter(
      (record, at) =>
        (place.value ? record.place === place.value : record.place !== "load time") &&
        record.layers.some(isWithin) &&
        isSought(texts[at]),
    );
    found.sort((a, b) => direction * compare(a, b));
    find("table.records tbody").replaceChildren(...found.slice(0, shown).map(row));
    // A row in a loop counts once for each trip, as it does in the summary.
    const runs = found.reduce((sum, record) => sum + record.count, 0);
    const counted = (count, one, many) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
    const inRows = runs === found.length ? "" : ` in ${counted(found.length, "row", "rows")}`;
    find(".count").textContent = counted(runs, one, many) + inRows;
    further.hidden = found.length <= shown;
    scope.hidden = !within;
    scope.textContent = `in ${within} ×`;
    headers.forEach((header) => header.removeAttribute("aria-sort"));
    headers[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  }

  function set(key, value) {
    amend({ part, [prefix + key]: value });
    render();
  }

  headers.forEach((header, at) => {
    header.onclick = () => {
      direction = at === column ? -direction : at < words ? 1 : -1;
      column = at;
      set("sort", (direction < 0 ? "-" : "") + titles[at]);
    };
  });
  search.oninput = () => set("search", search.value);
  place.onchange = () => set("place", place.value);
  further.onclick = () => {
    const next = shown;
    render(shown * 4);
    if (further.hidden) jumpTo(find("table.records tbody").children[next], "nearest");
  };
  scope.onclick = () => go(address({ part, layer: "" }), scope);
  return () => {
    const keys = asked();
    const sort = keys.get(`${prefix}sort`) ?? "";
    within = keys.get("layer");
    search.value = keys.get(`${prefix}search`) ?? "";
    place.value = keys.get(`${prefix}place`) ?? "";
    if (place.selectedIndex < 0) place.value = "";
    [column, direction] = [titles.indexOf(sort.replace(/^-/, "")), sort[0] === "-" ? -1 : 1];
    if (column < 0) [column, direction] = [titles.indexOf("simulated"), -1];
    render();
  };
}
