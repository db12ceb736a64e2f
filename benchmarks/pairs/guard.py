"""Passes pairs of builds through the guard, by running pytest as a user would."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pairs.builds import Build
from pairs.suite import Pair

POLICIES = ("default", "lenient")
LENIENT = "allow_improvements = true\nallow_respelling = true\n"
TARGET = Path(__file__).resolve().parent / "every-kernel.toml"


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
