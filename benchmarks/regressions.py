"""Count the regressions that the guard catches, and its false alarms, on real compiler output.

    python benchmarks/regressions.py [--cache FOLDER] [--network NAME ...]

Needs torch, iree-turbine and onnx. The networks in `pairs/networks.py` are compiled by the
releases of IREE and with the flags in `pairs/suite.py`. pip installs each release into the cache.
Then pytest stores baselines from the first build of each pair and checks the second against them,
once with the default policy and once with `allow_improvements` and `allow_respelling`.
Empty the cache after changing a network or a flag.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pairs.builds import Build, Workshop
from pairs.suite import EXPECTED, Pair, all_pairs, labelled
from tabulate import tabulate

LENIENT = "allow_improvements = true\nallow_respelling = true\n"
TARGET = Path(__file__).resolve().parent / "pairs/every-kernel.toml"


def guard(root: Path, folders: list[Path], policy: str, *flags: str) -> list[bool]:
    """Run pytest with a model for each folder of dumps, and return which of them failed."""
    models = [f"[models.m{n}]\npath = {json.dumps(str(path))}\n" for n, path in enumerate(folders)]
    (root / "npucov.toml").write_text(
        f"target = {json.dumps(str(TARGET))}\n{policy}{''.join(models)}"
    )
    report = root / "report.json"
    report.unlink(missing_ok=True)
    command = [sys.executable, "-m", "pytest", "--npucov", "--benchmark-skip", "--tb=no", *flags]
    done = subprocess.run(
        [*command, f"--npucov-report=json:{report}"], cwd=root, capture_output=True, text=True
    )
    results = json.loads(report.read_text())["results"] if report.exists() else {}
    verdicts = [results.get(f"m{n}", {}).get("verdict") for n in range(len(folders))]
    if not {"passed", "failed", "updated"}.issuperset(verdicts):
        sys.exit(f"The guard gave no verdict on some pairs:\n{done.stdout}{done.stderr}")
    return [verdict == "failed" for verdict in verdicts]


def failures(pairs: list[Pair], dumps: Mapping[Build, Path]) -> dict[Pair, tuple[bool, bool]]:
    """Return whether each pair fails by default, and whether it fails with the lenient policy."""
    before, after = ([dumps[pair[side]] for pair in pairs] for side in (0, 1))
    with tempfile.TemporaryDirectory() as scratch:
        guard(Path(scratch), before, "", "--npucov-update")
        runs = [guard(Path(scratch), after, policy) for policy in ("", LENIENT)]
    return dict(zip(pairs, zip(*runs, strict=True), strict=True))


def report(failed: Mapping[Pair, tuple[bool, bool]]) -> None:
    """Print each wrong verdict, the failures by label, and the two figures of each policy."""
    lines = []
    for at, policy in enumerate(("default", "lenient")):
        for pair, got in failed.items():
            if EXPECTED[pair.label][at] not in (None, got[at]):
                print(f"{pair}: {pair.label}, but {'fails' if got[at] else 'passes'} ({policy})")
        bad = [got[at] for pair, got in failed.items() if all(EXPECTED[pair.label])]
        good = [got[at] for pair, got in failed.items() if EXPECTED[pair.label][at] is False]
        lines.append(
            f"{policy}: {sum(bad)} of {len(bad)} regressions caught, "
            f"{sum(good)} false alarms in {len(good)} pairs that should pass"
        )
    rows = []
    for label in EXPECTED:
        own = [got for pair, got in failed.items() if pair.label == label]
        rows.append([label, len(own), *(sum(got[at] for got in own) for at in (0, 1))])
    print(tabulate(rows, ["label", "pairs", "fail by default", "fail when lenient"]))
    print(*lines, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/npucov-regressions")
    parser.add_argument("--network", action="append", help="only the pairs of this network")
    arguments = parser.parse_args()
    chosen = arguments.network
    pairs = [pair for pair in all_pairs() if not chosen or pair.before.network in chosen]
    if not pairs:
        parser.error(f"no network is called {' or '.join(chosen)}")
    workshop = Workshop(arguments.cache.resolve())
    builds = dict.fromkeys(build for pair in pairs for build in pair[:2])
    workshop.export(build.network for build in builds)
    dumps = {build: folder for build in builds if (folder := workshop.dumps(build))}
    for build in builds.keys() - dumps.keys():
        print(f"{build}: left out, because IREE does not compile it")
    pairs = [labelled(pair, dumps) for pair in pairs if dumps.keys() >= set(pair[:2])]
    report(failures(pairs, dumps))


if __name__ == "__main__":
    main()
