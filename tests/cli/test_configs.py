"""Inside a project, a command takes its settings from the project's config, and says so."""

import json
import shutil

import pytest


def manifest(npucov, *arguments):
    status, out, err = npucov("analyze", *arguments, "--format", "json")
    assert status == 0, err
    return json.loads(out), err


@pytest.fixture
def own_target(project):
    project.configure("targets = ['edge-20tops']")
    return project


@pytest.mark.parametrize("path", ["build/net", "build/net/module.1.input.mlir"])
def test_a_model_and_each_of_its_dumps_get_its_settings(own_target, npucov, path):
    found, err = manifest(npucov, path)
    assert list(found["targets"]) == ["edge-20tops"]
    assert err == "npucov: using the model net of pyproject.toml\n"


def test_the_config_is_found_from_a_folder_below(own_target, npucov, monkeypatch):
    monkeypatch.chdir("build")
    _, out, err = npucov("plan", "net")
    assert "What to build next for edge-20tops" in out
    assert err == "npucov: using the model net of ../pyproject.toml\n"


def test_other_dumps_get_the_top_level_settings(own_target, npucov):
    own_target.compile("other")
    found, err = manifest(npucov, "build/other")
    assert (list(found["targets"]), err) == (["npu"], "npucov: using pyproject.toml\n")


def test_options_come_before_the_config_and_no_config_leaves_it_out(own_target, npucov):
    assert list(manifest(npucov, "build/net", "--target=ee194")[0]["targets"]) == ["ee194"]
    found, err = manifest(npucov, "build/net", "--no-config")
    assert (list(found["targets"]), err) == (["default"], "")


@pytest.mark.parametrize("sides", [("old", "build/net"), ("build/net", "old")])
def test_both_sides_of_a_diff_are_read_with_the_models_settings(own_target, npucov, sides):
    shutil.copytree("build/net", "old")
    own_target.compile(layers=3)
    figures = json.loads(npucov("diff", *sides, "--format", "json")[1])["figures"]
    assert {figure["target"] for figure in figures} == {"", "edge-20tops"}


def test_a_floor_on_the_command_line_needs_a_target_too(project, npucov):
    assert npucov("analyze", "build/net", "--fail-under=1")[0] == 0
    status, _, err = npucov("analyze", "build/net", "--fail-under=1", "--no-config")
    assert (status, "the default NPU is made up" in err) == (1, True)


def test_a_trace_gets_the_settings_that_its_model_gives_it(project, npucov):
    event = {"ph": "X", "cat": "cpu_op", "name": "acme::op", "pid": 1, "tid": 1, "ts": 0, "dur": 5}
    project.write("run.json", json.dumps({"traceEvents": [event]}))
    project.configure("traces.cpu = { path = 'run.json', groups = { 'acme::*' = 'gemm' } }")
    given = npucov("trace", "run.json", "--format=csv", "--no-config", "--group=acme::*=gemm")[1]
    assert npucov("trace", "run.json", "--format=csv")[1] == given
    assert npucov("trace", "run.json", "--format=csv", "--no-config")[1] != given
