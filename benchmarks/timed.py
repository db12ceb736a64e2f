"""Count the measured slowdowns that the guard catches, and the pairs that run alike but fail.

    python benchmarks/timed.py [--cache FOLDER] [--pair GLOB] [--build-only]

Needs torch, iree-turbine and IREE's runtime, on an x86-64 CPU. The builds that
`pairs/suites/timed.toml` names are compiled for this CPU and timed on one thread. The timing alone
labels a pair: "slower" from 1.5 times, "alike" within 10%, and the rest are left out.
The pairs then go through the guard as in `regressions.py`.
Empty the cache after changing a network or a flag, or on another CPU.
"""

import argparse
import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from pairs.builds import DEFAULT_CACHE, Build, Workshop
from pairs.guard import POLICIES, failures
from pairs.native_flags import MODULE, native_flags
from pairs.suite import Pair, read_suite, write_rows
from pairs.timing import Program, Timing, compare
from tabulate import tabulate

SLOWER_RATIO = 1.5
ALIKE_RATIO = 1.1


def timed_pairs() -> Iterator[Pair]:
    for network, table in read_suite("timed")["networks"].items():
        plain = Build(network)
        for flags in table["flags"]:
            yield Pair(plain, Build(network, flags=flags))
        for old, new in table.get("steps", ()):
            yield Pair(Build(network, flags=old), Build(network, flags=new))
        for edit in table.get("edits", ()):
            yield Pair(plain, Build(f"{network}+{edit}"))


def timing_of(pair: Pair, workshop: Workshop, dumps: Mapping[Build, Path]) -> Timing:
    """Return the timing of a pair. It is kept with the second build, and goes when that does."""
    stored = dumps[pair.after] / f"timing-against-{pair.before}.json"
    if not stored.exists():
        sides = [Program(dumps[side] / MODULE, workshop.source(side.network)) for side in pair[:2]]
        stored.write_text(json.dumps(compare(*sides)._asdict()))
    return Timing(**json.loads(stored.read_text()))


def label_of(timing: Timing) -> str:
    """Return the label that both estimates of the ratio agree on, or an empty string."""
    low, high = sorted((timing.ratio, timing.median_ratio))
    if low >= SLOWER_RATIO:
        return "slower"
    if low >= 1 / ALIKE_RATIO and high <= ALIKE_RATIO:
        return "alike"
    return ""


def report(failed: Mapping[Pair, tuple[bool, bool]], ratios: Mapping[Pair, float]) -> None:
    """Print the verdicts on each pair, and the two figures of each policy."""
    rows = []
    for pair in sorted(failed, key=ratios.__getitem__):
        verdicts = ["fails" if got else "passes" for got in failed[pair]]
        rows.append([str(pair), ratios[pair], pair.label, *verdicts])
    print(tabulate(rows, ["pair", "ratio", "label", *POLICIES], floatfmt=".2f"))
    for at, policy in enumerate(POLICIES):
        slower = [got[at] for pair, got in failed.items() if pair.label == "slower"]
        alike = [got[at] for pair, got in failed.items() if pair.label == "alike"]
        print(
            f"{policy}: {sum(slower)} of {len(slower)} slowdowns caught, "
            f"{sum(alike)} of {len(alike)} pairs that run alike fail"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE)
    parser.add_argument("--pair", default="*", help="only the pairs whose name matches this glob")
    parser.add_argument(
        "--build-only", action="store_true", help="run no guard; list the pairs in CACHE/timed.json"
    )
    arguments = parser.parse_args()
    pairs = [pair for pair in timed_pairs() if fnmatchcase(str(pair), arguments.pair)]
    if not pairs:
        parser.error(f"no pair matches {arguments.pair}")
    # The same names of flags mean other builds in regressions.py.
    workshop = Workshop(arguments.cache / "timed", native_flags)
    dumps = workshop.dumps((build for pair in pairs for build in pair[:2]), MODULE)
    ratios = {}
    for pair in pairs:
        if not dumps.keys() >= set(pair[:2]):
            continue
        timing = timing_of(pair, workshop, dumps)
        if label := label_of(timing):
            ratios[pair._replace(label=label)] = timing.ratio
        else:
            print(f"{pair}: left out, at {timing.ratio:.2f}x (median {timing.median_ratio:.2f}x)")
    if arguments.build_only:
        rows = [pair.row(dumps) | {"ratio": round(ratio, 3)} for pair, ratio in ratios.items()]
        write_rows(rows, arguments.cache / "timed.json")
    else:
        report(failures(list(ratios), dumps), ratios)


if __name__ == "__main__":
    main()
