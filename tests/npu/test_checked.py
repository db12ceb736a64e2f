"""Kernels outside the range that a target was checked on."""

import csv
import json
from pathlib import Path

import pytest

from pytest_npucov import load_model
from pytest_npucov.api.model import manifest_of
from pytest_npucov.cli import main
from pytest_npucov.guard.baselines.records import Key
from pytest_npucov.guard.limits import broken_limits
from pytest_npucov.guard.policy import Evidence
from pytest_npucov.npu.profile import Profile
from pytest_npucov.npu.simulate import simulate
from pytest_npucov.plugin.junit import properties
from tests.fixtures.manifests import policy_of

FOLDER = Path(__file__).parent / "data/vela"
OUTSIDE = FOLDER / "depth_multiplier.tosa.mlir.xz"
ETHOS = "ethos-u55-128"
RANGE = '[[checked]]\nkind = "matmul"\nmax.k = 8\n'


def reasons(net, target):
    return [entry.reason for entry in Profile(simulate(net.graph, target)).unchecked]


def test_a_kernel_is_outside_by_its_size_or_its_kind(net, toy, toy_with):
    net.map("reduction", "sum", net.matmul(net.matmul(net.input(8, 8), 64), 64))
    assert reasons(net, toy) == []
    assert reasons(net, toy_with(RANGE)) == [
        "to be in range, matmul needs k of at most 8, not 64",
        "no reduction kernel was checked",
    ]


def test_the_range_is_part_of_the_fingerprint(toy, toy_with):
    assert toy_with(RANGE).fingerprint != toy.fingerprint


def broken(target, settings, path=OUTSIDE):
    manifest = manifest_of(load_model(path, target=target))
    (name,) = manifest.targets
    return broken_limits(manifest, name, policy_of(settings), Evidence(True, True))


@pytest.mark.parametrize("budget", ["latency_ms", "energy_mj"])
def test_its_cycles_pass_no_budget(budget):
    settings = f"allow_uncosted = true\nbudget.{budget} = 1000"
    (problem,) = broken(ETHOS, settings)
    assert f"budget.{budget} cannot be checked: quantized_conv" in problem
    assert "needs n of at most 1, not 2" in problem
    assert broken(ETHOS, settings, FOLDER / "resnet8.tosa.mlir.xz") == []


def test_budgets_that_rest_on_no_cycles_still_pass():
    assert broken(ETHOS, "budget = { memory_bytes = 1_000_000, fallbacks = 0 }") == []


@pytest.mark.parametrize(
    "remedy", ['[costs]\ntable = "cycles.csv"', '[[checked]]\nkind = "quantized_conv"']
)
def test_each_remedy_lets_the_budget_pass(tmp_path, remedy):
    (entry,) = load_model(OUTSIDE, target=ETHOS).profile().unchecked
    (tmp_path / "cycles.csv").write_text(f"kernel,cycles\n{entry.kernel},28128")
    (tmp_path / "ours.toml").write_text(f'extends = "{ETHOS}"\n{remedy}')
    assert broken(str(tmp_path / "ours.toml"), "budget.latency_ms = 1000") == []


@pytest.mark.parametrize(
    "command",
    ["analyze", "analyze --format=markdown", "analyze --format=html", "plan", "show --layer=*"],
)
def test_each_report_for_people_says_so(command, capsys):
    assert main([*command.split(), str(OUTSIDE), "--target", ETHOS]) == 0
    assert "is outside what that target was checked on" in " ".join(capsys.readouterr().out.split())


def test_the_plan_for_a_project_names_the_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("npucov.toml").write_text(f'target = "{ETHOS}"\n[models.odd]\npath = "{OUTSIDE}"')
    assert main(["plan"]) == 0
    assert "outside what that target was checked on, in odd" in capsys.readouterr().out


def test_each_report_for_programs_says_so(capsys):
    main(["analyze", str(OUTSIDE), "--target", ETHOS, "--format=json"])
    (entry,) = json.loads(capsys.readouterr().out)["profile"]["unchecked"]
    main(["analyze", str(OUTSIDE), "--target", ETHOS, "--format=csv"])
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    assert [row["kernel"] for row in rows if row["unchecked"]] == [entry["kernel"]]
    manifest = manifest_of(load_model(OUTSIDE, target=ETHOS))
    junit = dict(properties(manifest, Key("profile", target=ETHOS)))
    assert junit["npucov.simulated.unchecked_cycles"] == entry["cycles"]
