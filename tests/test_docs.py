"""The manual's examples run, and its links and commands exist."""

import argparse
import importlib
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from pytest_npucov.cli import COMMANDS
from pytest_npucov.project.config import read_config

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture
def with_decoder(project):
    (project.path / "pyproject.toml").unlink()
    for folder in ("build/decoder", "build/zoo/one"):
        shutil.copytree(ROOT / "sample_models/tiny_decoder", project.path / folder)
    return project


def test_the_walk_through_and_the_baseline_commands_work(with_decoder):
    names = "getting-started.md", "accept-a-change.md", "baselines.md"
    pages = [ROOT / "docs" / name for name in names]
    lines = [
        line for page in pages for block in blocks(page, "console") for line in block.splitlines()
    ]
    assert len(lines) > 8
    for line in lines:
        program, *arguments = shlex.split(line.removeprefix("$ "))
        module = {"npucov": "pytest_npucov", "pytest": "pytest"}[program]
        done = subprocess.run(
            [sys.executable, "-m", module, *arguments], capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, line + done.stdout + done.stderr


def test_the_export_example_makes_dumps_that_are_read(project, npucov, monkeypatch):
    # Not importorskip: pytester forgets what a test imported, and torch cannot be imported twice.
    if not (find_spec("torch") and find_spec("iree") and find_spec("iree.turbine")):
        pytest.skip("the example needs torch and iree-turbine")
    page = ROOT / "docs/getting-started.md"
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    subprocess.run([sys.executable, "-c", blocks(page, "python")[0]], check=True)
    subprocess.run(blocks(page, "sh")[0], shell=True, check=True)
    assert (
        f'"gemm_flops":{2 * 2 * 8 * 64 * 256}'
        in npucov("analyze", "build/decoder", "--format", "json")[1]
    )


@pytest.mark.parametrize(
    "text",
    [
        text
        for page in PAGES
        for text in blocks(page, "toml")
        if re.search(r"^\[(tool.npucov.)?models\.", text, re.M)
        and page.name != "add-my-compiler.md"  # its own test runs it, with the files that it names
    ],
)
def test_each_config_example_is_a_valid_config(with_decoder, text):
    assert read_config(with_decoder.write("npucov.toml", text)).models


def test_the_policy_example_has_rules_that_match(with_decoder):
    (text,) = [
        text for text in blocks(ROOT / "docs/configuration.md", "toml") if "ignore_ops" in text
    ]
    with_decoder.write("npucov.toml", text)
    with_decoder.update().assert_outcomes(passed=6)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = (
            re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor else []
        )
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings
        ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_options_in_commands_exist(page, pytestconfig):
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    for flag in re.findall(r"--(?:no-)?npucov[\w-]*", text):
        assert hasattr(pytestconfig.option, flag[2:].replace("-", "_")), flag
    for command, rest in re.findall(rf"npucov ({'|'.join(COMMANDS)}) ([^`\n|]*)", text, re.M):
        parser = argparse.ArgumentParser()
        importlib.import_module(f"pytest_npucov.cli.{command}").add_arguments(parser)
        assert set(re.findall(r"--[a-z-]+", rest)) <= set(
            re.findall(r"--[a-z-]+", parser.format_help())
        ), rest


def test_the_readmes_test_passes_on_the_sample(project):
    project.pytester.makepyfile(*blocks(ROOT / "README.md", "python"))
    project.run(f"--npucov-config={ROOT / 'pyproject.toml'}").assert_outcomes(passed=2)


def test_ci_runs_the_readmes_test_command():
    assert blocks(ROOT / "README.md", "sh")[1] in (ROOT / ".ci/run").read_text()


def test_the_page_on_adding_a_compiler_leads_from_a_dump_to_its_failing_check(project, npucov):
    page = ROOT / "docs/add-my-compiler.md"
    dump, (guessed, config) = blocks(page, "mlir")[0], blocks(page, "toml")[:2]
    describe, update = (shlex.split(block)[2:] for block in blocks(page, "console"))
    (project.path / "pyproject.toml").unlink()
    project.write("build/mlp.mlir", dump)
    assert npucov(*describe)[0] == 0
    starter = (project.path / "acme.toml").read_text()
    assert guessed in starter
    project.write("acme.toml", starter.replace("\nguess = true", ""))
    project.write("npucov.toml", config)
    assert project.run(*update).ret == 0
    project.write("build/mlp.mlir", dump.replace("address = 8192", "address = 64"))
    assert project.check().ret == 0
    project.write("build/mlp.mlir", dump.replace("tile = [8, 32]", "tile = [8, 8]"))
    assert blocks(page, "text")[0] in project.check().stdout.str()
