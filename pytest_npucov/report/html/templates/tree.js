// The tree of layers, in which a changed layer opens to its old and new kernels.

const COMPARED_AT_ONCE = 4;

const pathOf = (layer) => layer.path || layer.name; // the root's name stands for its own kernels alone

/** Returns a test for the paths that the address names: by a link's `layer`, or as last opened. */
function namedLayerTest(withBelow = false) {
  const keys = asked();
  return keys.get("layer") ? layerTest(keys.get("layer"), withBelow) : (path) => path === keys.get("open");
}

/** A narrow screen has no room for the cost, which follows the colon. */
function changeText(change) {
  const [words, cost = ""] = change.split(/(?=:)/);
  const text = document.createDocumentFragment();
  text.append(words, make("span", "", cost));
  return text;
}

function sideOf({ title, kernels }, way) {
  const marked = (text, differs) => make(differs ? "mark" : "span", "", text);
  const line = (kernel) =>
    make(
      "div",
      "change",
      marked(kernel.name, kernel.name_differs),
      make("div", "how", marked(kernel.how, kernel.how_differs)),
    );
  return make("div", way, make("div", "side-title", title), ...kernels.map(line));
}

/** Returns a function that opens the tree: as it once was, or else at the layers of the address. */
function layerTree(section, layers) {
  const children = layers.map(() => []);
  layers.forEach((layer, at) => at && children[layer.parent].push(at));
  const matching = (test) => [...layers.keys()].filter((at) => test(pathOf(layers[at])));
  // Each button that opens something has one of these keys.
  const branch = (at) => `branch ${layers[at].path}`;
  const sides = (at) => `sides ${layers[at].path}`;
  let expanded = new Set([...layers.keys()].filter((at) => layers[at].is_open).map(branch));

  // A child that is nearly all of its parent says nothing new, so opening goes on through it.
  function unfold(at) {
    expanded.add(branch(at));
    const isAll = (child) => children[at].length === 1 || layers[child].share > 0.9 * layers[at].share;
    children[at].filter(isAll).forEach(unfold);
  }

  function toggle(className, text, at, key) {
    const control = button(className, text, () => {
      const isOpening = !expanded.delete(key);
      if (isOpening && key === branch(at)) unfold(at);
      else if (isOpening) expanded.add(key);
      amend({ part: "layers", layer: "", open: isOpening ? pathOf(layers[at]) : "" });
      render();
      const again = [...section.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
      if (isOpening) again.closest("tr").nextElementSibling.scrollIntoView({ block: "nearest" });
      again.focus();
      notePlace();
    });
    control.dataset.key = key;
    control.setAttribute("aria-expanded", expanded.has(key));
    return control;
  }

  function sidesRow([old, now], depth) {
    const cell = make("td", "across", make("div", "sides", sideOf(old, "old"), sideOf(now, "new")));
    cell.colSpan = section.querySelectorAll("th").length;
    cell.style.setProperty("--depth", depth + 1);
    return make("tr", "", cell);
  }

  function row(at, depth, isChosen) {
    const layer = layers[at];
    const name = children[at].length ? toggle("branch", layer.name, at, branch(at)) : make("span", "leaf", layer.name);
    const first = make("td", "", name, " ", make("span", "muted module-class", layer.module_class));
    first.style.setProperty("--depth", depth);
    first.title = layer.path;
    if (layer.sides) first.append(" ", toggle("badge changed", changeText(layer.change), at, sides(at)));
    else if (layer.change) first.append(" ", make("span", "badge changed", changeText(layer.change)));
    if (layer.change_below && !expanded.has(branch(at))) {
      first.append(" ", make("span", "badge changed below", changeText(layer.change_below)));
    }
    const [kernels, host, ...figures] = layer.cells;
    const listing = make("a", "", kernels);
    const folded = layer.path.replace(/[{}]/g, "$&$&");
    listing.href = `#${new URLSearchParams({ ...shownNames(), part: "kernels", layer: folded })}`;
    listing.setAttribute("aria-label", `List the ${kernels} kernels of ${pathOf(layer)}`);
    const bar = make("div", "bar");
    bar.style.width = `${100 * layer.share}%`;
    return make(
      "tr",
      isChosen ? "chosen" : "",
      first,
      make("td", "r", listing),
      make("td", "r host", host),
      ...figures.map((figure) => make("td", "r", figure)),
      make("td", "share", bar),
    );
  }

  function render() {
    const rows = document.createDocumentFragment();
    const isNamed = namedLayerTest();
    const visit = (at, depth) => {
      rows.append(row(at, depth, isNamed(pathOf(layers[at]))));
      if (layers[at].sides && expanded.has(sides(at))) rows.append(sidesRow(layers[at].sides, depth));
      if (expanded.has(branch(at))) children[at].forEach((child) => visit(child, depth + 1));
    };
    visit(0, 0);
    section.querySelector("tbody").replaceChildren(rows);
  }

  function openNamed() {
    const chosen = matching(namedLayerTest());
    // A finding may name a block, whose changed layers are further down.
    const changed = matching(namedLayerTest(true)).filter((at) => layers[at].sides);
    const compared = changed.slice(0, COMPARED_AT_ONCE);
    compared.forEach((at) => expanded.add(sides(at)));
    if (!asked().get("layer")) chosen.forEach(unfold);
    for (let at of [...chosen, ...compared]) while ((at = layers[at].parent) !== null) expanded.add(branch(at));
  }

  unfold(0);
  return (keys) => {
    if (keys) expanded = new Set(keys);
    else openNamed();
    render();
  };
}
