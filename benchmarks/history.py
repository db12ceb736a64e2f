"""Times `npucov history` on a thousand commits: `python benchmarks/history.py [SAMPLE]`.

Each commit gives another layer of a sample one more kernel, or takes it away again, and changes
the totals. So no two commits have the same baselines, and every step has a cause to find.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMITS = 1000


def stored(folder, sample):
    """Return the baselines of a sample by their paths, as an update writes them."""
    (folder / "npucov.toml").write_text(f"[models.net]\npath = {json.dumps(str(sample))}\n")
    update = [sys.executable, "-m", "pytest", "--npucov-update", "-q"]
    subprocess.run(update, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    files = folder.glob("baselines/net/*.json")
    return {path.stem: json.loads(path.read_text()) for path in files}


def edited(baselines, step):
    """Yield the files that a step changes, by name."""
    kernel, profile = f"transpose f32 {step + 1}x3", baselines["profile.default"]
    level = profile["level"]
    census, kernels, layers = (
        baselines[n]["levels"][level] for n in ("census", "kernels", "layers")
    )
    groups = [group for group in layers if "per_call" in group]
    last = f"transpose f32 {step}x3"
    for counts in (kernels["per_call"], *(group["per_call"] for group in groups)):
        counts.pop(last, None)
    groups[step % len(groups)]["per_call"][kernel] = 1
    kernels["per_call"][kernel] = {"count": 1, "flops": 0, "op": "linalg.transpose"}
    census["linalg.transpose"] = step + 1
    profile["simulated_cycles"] += 100
    for name in baselines if step == 0 else ("census", "kernels", "layers", "profile.default"):
        yield name, json.dumps(baselines[name], indent=1)


def main():
    sample = ROOT / "sample_models" / (sys.argv[1] if sys.argv[1:] else "tiny_decoder")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        baselines = stored(folder, sample)
        subprocess.run(["git", "init", "-q", "--initial-branch=main"], cwd=folder, check=True)
        importing = ["git", "fast-import", "--quiet"]
        with subprocess.Popen(importing, cwd=folder, stdin=subprocess.PIPE, text=True) as git:
            for step in range(COMMITS):
                subject = f"Step {step}"
                git.stdin.write(
                    f"commit refs/heads/main\ncommitter A <a@example.com> {step} +0000\n"
                )
                git.stdin.write(f"data {len(subject)}\n{subject}\n")
                for file, text in edited(baselines, step):
                    git.stdin.write(f"M 100644 inline baselines/net/{file}.json\n")
                    git.stdin.write(f"data {len(text)}\n{text}\n")
        command = [sys.executable, "-m", "pytest_npucov", "history", "--format", "json"]
        start, before = time.perf_counter(), sum(os.times()[2:4])
        rows = json.loads(
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
        )
        seconds, busy = time.perf_counter() - start, sum(os.times()[2:4]) - before
    assert len(rows) == COMMITS
    assert all(" at " in row["cause"] for row in rows[1:])
    print(f"{sample.name}: {COMMITS} commits in {seconds:.1f} s, with {busy:.1f} s of CPU time")


if __name__ == "__main__":
    main()
