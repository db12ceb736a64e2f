// The tables that can be searched. Names only ever become text nodes.

const PAGE_ROWS = 25;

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
  let column, direction, shown, within, rendered;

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

  function render() {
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
    amend({ part, [`${prefix}rows`]: "", [prefix + key]: value });
  }

  headers.forEach((header, at) => {
    header.onclick = () => {
      const isDescending = at === column ? direction > 0 : at >= words;
      set("sort", (isDescending ? "-" : "") + titles[at]);
    };
  });
  search.oninput = () => set("search", search.value);
  place.onchange = () => set("place", place.value);
  further.onclick = () => {
    const next = shown;
    set("rows", shown * 4);
    jumpTo(find("table.records tbody").children[next], "nearest");
  };
  scope.onclick = () => go(address({ part, layer: "" }));
  return () => {
    const keys = asked();
    const own = ["search", "place", "sort", "rows"].map((key) => keys.get(prefix + key) ?? "");
    const [sought, placed, sort, rows] = own;
    within = keys.get("layer");
    const filter = JSON.stringify([...own, within]);
    if (filter === rendered) return; // another part changed the address
    rendered = filter;
    if (search.value !== sought) search.value = sought;
    place.value = placed;
    if (place.selectedIndex < 0) place.value = "";
    shown = Math.max(parseInt(rows) || 0, PAGE_ROWS);
    [column, direction] = [titles.indexOf(sort.replace(/^-/, "")), sort[0] === "-" ? -1 : 1];
    if (column < 0) [column, direction] = [titles.indexOf("simulated"), -1];
    render();
  };
}
