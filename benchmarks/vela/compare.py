"""Compares the Ethos-U targets with Arm's Vela: python benchmarks/vela/compare.py FOLDER

It needs `pip install ethos-u-vela tosa-converter-for-tflite tflite`, with their programs on the
PATH. What they make is kept in FOLDER, and used again by the next run.
"""

import csv
import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

from builder import Net
from cases import FITTED, SINGLE_OPS
from timed_ops import TIMED_OPS
from unseen import UNSEEN

SYSTEMS = {
    "ethos-u55-128": ("Ethos_U55_High_End_Embedded", "Shared_Sram"),
    "ethos-u65-256": ("Ethos_U65_High_End", "Dedicated_Sram_384KB"),
}


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout


def convert(folder, build):
    """Write the network as TFLite and as TOSA, without the values of its weights."""
    folder.mkdir(parents=True, exist_ok=True)
    net = Net()
    (folder / "net.tflite").write_bytes(net.to_bytes(build(net)))
    flags = ("--text", "--emit-debug-info", "-o", "whole.mlir")
    run(folder, "tosa-converter-for-tflite", "net.tflite", *flags)
    text = (folder / "whole.mlir").read_text()
    text = re.sub(r'dense<"0x[0-9A-F]{200,}">', "dense_resource<__elided__>", text)
    (folder / "net.tosa.mlir").write_text(text)


def by_vela(folder, target):
    """Return Vela's cycles, and whether it leaves any op on the CPU."""
    report = folder / target / "net_per-layer.csv"
    if not report.exists():
        system, memory = SYSTEMS[target]
        flags = ["--accelerator-config", target, "--config", "Arm/vela.ini"]
        flags += ["--system-config", system, "--memory-mode", memory]
        run(folder, "vela", "net.tflite", *flags, "--verbose-performance", "--output-dir", target)
    rows = list(csv.DictReader(report.read_text().splitlines()))
    return sum(int(row["Op Cycles"]) for row in rows), any(row["Target"] == "CPU" for row in rows)


def by_npucov(folder, target):
    """Return the simulated cycles, and whether any kernel falls back."""
    flags = ("--target", target, "--format", "json")
    manifest = json.loads(run(folder, "npucov", "analyze", "net.tosa.mlir", *flags))
    return manifest["profile"]["cycles"], manifest["coverage"]["fallback_count"] > 0


def compare(root, cases, target):
    """Return both answers for each case that Arm's tools can take."""
    answers = {}
    for name, build in cases.items():
        try:
            if not (root / name / "net.tosa.mlir").exists():
                convert(root / name, build)
            reference = by_vela(root / name, target)
        except subprocess.CalledProcessError:
            print(f"{name}: left out, since Arm's tools refuse it")
            continue
        answers[name] = by_npucov(root / name, target), reference
    return answers


def report_placement(title, answers):
    wrong = [name for name, (own, vela) in answers.items() if own[1] != vela[1]]
    on_cpu = sum(vela[1] for _, vela in answers.values())
    print(f"{title}: {len(answers) - len(wrong)} of {len(answers)} placed alike", end="")
    print(f" ({on_cpu} with an op on the CPU)", *wrong)


def report_cycles(title, answers):
    errors = {name: own[0] / vela[0] - 1 for name, (own, vela) in answers.items() if not vela[1]}
    sizes = [abs(error) for error in errors.values()]
    print(f"{title}: error {statistics.median(sizes):.1%} median, {max(sizes):.1%} worst")
    print(" ", ", ".join(f"{name} {error:+.0%}" for name, error in errors.items()))


if __name__ == "__main__":
    root = Path(sys.argv[1])
    for target in SYSTEMS:
        for title, cases in ("unseen", UNSEEN), ("fitted", FITTED), ("timed ops", TIMED_OPS):
            answers = compare(root, cases, target)
            report_placement(f"{target}, {title}", answers)
            report_cycles(f"{target}, {title}", answers)
    # Both NPUs take the same ops.
    report_placement("single ops", compare(root, SINGLE_OPS, "ethos-u55-128"))
