"""The Sankey diagram that leads from source ops to kinds of kernel, and on to where they run."""

from collections import Counter

from pytest_npucov.graph.table import KernelTable
from pytest_npucov.manifest.rows import kernel_table
from pytest_npucov.manifest.schema import Manifest
from pytest_npucov.report.html.colours import BLUE, GREY, GROUP_COLOURS, PLACE_COLOURS, translucent
from pytest_npucov.report.html.embedding import Chart, label, tips
from pytest_npucov.support.figures import counted, flops

MOST_SOURCES = 22
_SOURCE, _KIND, _END = range(3)
_Node = tuple[int, str]


def sankey(manifest: Manifest, target: str, *, by_flops: bool) -> Chart | None:
    """Return the diagram. A band is as wide as the number of its ops, or as their FLOPs."""
    bands = +(_into_kinds(manifest, by_flops) + _into_places(manifest, target, by_flops))
    if not bands:
        return None
    leaving, arriving = Counter[_Node](), Counter[_Node]()
    for (start, end), size in bands.items():
        leaving[start] += size
        arriving[end] += size
    sizes = leaving | arriving
    nodes = {node: at for at, (node, _) in enumerate(sizes.most_common())}
    works = manifest.levels[manifest.lowering.levels[-1]].works
    colours = {(_KIND, work.kind): GROUP_COLOURS.get(work.group, GREY) for work in works}
    colours |= {(_END, place): colour for place, colour in PLACE_COLOURS.items()}
    colours |= {node: BLUE for node in nodes if node[0] == _SOURCE}

    def amount(size: int) -> str:
        return flops(size) if by_flops else counted(size, "op")

    hover = {"hovertemplate": "%{customdata}<extra></extra>"}
    diagram = {
        "type": "sankey",
        "node": {
            "label": [label(name, 44) for _, name in nodes],
            "color": [colours.get(node, GREY) for node in nodes],
            "customdata": [tips(node[1], amount(sizes[node])) for node in nodes],
            "pad": 15,
            "thickness": 12,
            "line": {"width": 0},
            **hover,
        },
        "link": {
            "source": [nodes[start] for start, _ in bands],
            "target": [nodes[end] for _, end in bands],
            "value": list(bands.values()),
            "color": [translucent(colours.get(end, GREY), 0.35) for _, end in bands],
            "customdata": [tips(f"{a[1]} → {b[1]}", amount(n)) for (a, b), n in bands.items()],
            **hover,
        },
        "textfont": {"shadow": "none"},
    }
    tallest = max(Counter(column for column, _ in nodes).values())
    layout = {"height": 120 + 26 * tallest, "margin": {"t": 12}, "meta": {"least_width": 720}}
    return {"data": [diagram], "layout": layout}


def _into_kinds(manifest: Manifest, by_flops: bool) -> Counter[tuple[_Node, _Node]]:
    links = manifest.lowering.links
    sized = [(link, link.flops if by_flops else link.count) for link in links]
    totals = Counter[str]()
    for link, size in sized:
        totals[link.source] += size
    ranked = [source for source, _ in (+totals).most_common()]
    rest = set(ranked[MOST_SOURCES - 1 :] if len(ranked) > MOST_SOURCES else ())
    bands = Counter[tuple[_Node, _Node]]()
    for link, size in sized:
        source = f"({len(rest)} other ops)" if link.source in rest else link.source
        end = (_KIND, link.kind) if link.kind else (_END, link.fate)
        bands[(_SOURCE, source), end] += size
    return bands


def _into_places(manifest: Manifest, target: str, by_flops: bool) -> Counter[tuple[_Node, _Node]]:
    bands = Counter[tuple[_Node, _Node]]()
    for row in kernel_table(manifest, target, manifest.lowering.levels[-1]):
        parts = KernelTable(row.parts or [row])  # links count the ops of a composite, so these do
        size = parts.flops if by_flops else parts.executions
        bands[(_KIND, row.work.kind), (_END, row.place)] += size
    return bands
