"""Count the regressions that the guard catches, and its false alarms, on real compiler output.

    python benchmarks/regressions.py [--suite tuned-1|...|tuned-6|held-out]
                                     [--cache FOLDER] [--network NAME ...] [--build-only]

Needs torch, iree-turbine and onnx. Small networks are compiled by the releases of IREE and with
the flags that a file in `pairs/suites/` names. pip installs each release into the cache.
Then pytest stores baselines from the first build of each pair and checks the second against them,
once with the default policy and once with `allow_improvements` and `allow_respelling`.
Empty the cache after changing a network or a flag.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

from pairs.builds import DEFAULT_CACHE, Workshop
from pairs.flags import stream_flags
from pairs.guard import POLICIES, failures
from pairs.labels import EXPECTED, labelled
from pairs.suite import Pair, all_pairs, write_rows
from tabulate import tabulate

SUITES = ("tuned-1", "tuned-2", "tuned-3", "tuned-4", "tuned-5", "tuned-6", "held-out")


def figures(failed: Mapping[Pair, tuple[bool, bool]], at: int) -> str:
    """Return the regressions caught and the false alarms of the policy with this index."""
    bad = [got[at] for pair, got in failed.items() if all(EXPECTED[pair.label])]
    good = [got[at] for pair, got in failed.items() if EXPECTED[pair.label][at] is False]
    return (
        f"{sum(bad)} of {len(bad)} regressions caught, "
        f"{sum(good)} false alarms in {len(good)} pairs that should pass"
    )


def report(failed: Mapping[Pair, tuple[bool, bool]]) -> None:
    """Print each wrong verdict, the failures by label, and the two figures of each policy."""
    by_compiler = {pair: got for pair, got in failed.items() if not pair.is_edit}
    by_edit = {pair: got for pair, got in failed.items() if pair.is_edit}
    lines = []
    for at, policy in enumerate(POLICIES):
        for pair, got in failed.items():
            if EXPECTED[pair.label][at] not in (None, got[at]):
                print(f"{pair}: {pair.label}, but {'fails' if got[at] else 'passes'} ({policy})")
        lines.append(f"{policy}: {figures(failed, at)}")
        lines.append(f"  another release or flag: {figures(by_compiler, at)}")
        lines.append(f"  an edit of the network: {figures(by_edit, at)}")
    rows = []
    for label in EXPECTED:
        own = [got for pair, got in failed.items() if pair.label == label]
        rows.append([label, len(own), *(sum(got[at] for got in own) for at in (0, 1))])
    print(tabulate(rows, ["label", "pairs", "fail by default", "fail when lenient"]))
    print(*lines, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--suite", choices=SUITES, default="tuned-1")
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE)
    parser.add_argument("--network", action="append", help="only the pairs of this network")
    parser.add_argument(
        "--build-only", action="store_true", help="run no guard; list the pairs in CACHE/SUITE.json"
    )
    arguments = parser.parse_args()
    pairs = list(all_pairs(arguments.suite))
    if chosen := arguments.network:
        pairs = [pair for pair in pairs if pair.before.network in chosen]
        if not pairs:
            parser.error(f"no network of this suite is called {' or '.join(chosen)}")
    workshop = Workshop(arguments.cache, stream_flags)
    dumps = workshop.dumps((build for pair in pairs for build in pair[:2]), "*.stream.mlir")
    pairs = [labelled(pair, dumps) for pair in pairs if dumps.keys() >= set(pair[:2])]
    if arguments.build_only:
        write_rows([pair.row(dumps) for pair in pairs], arguments.cache / f"{arguments.suite}.json")
    else:
        report(failures(pairs, dumps))


if __name__ == "__main__":
    main()
