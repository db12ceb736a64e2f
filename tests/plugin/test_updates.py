"""Baselines change on purpose, and hold nothing of the checkout."""

import shutil

import pytest

STORING = ["--npucov-update", "--snapshot-update", "--snapshot-update-new-only"]
SNAPSHOT = "def test_own(op_census, npu_snapshot): assert dict(op_census['input']) == npu_snapshot"


@pytest.mark.parametrize("flag", STORING)
def test_an_update_in_addopts_stores_nothing(guarded, flag):
    before = guarded.baselines()
    guarded.pytester.makepyfile(SNAPSHOT)
    guarded.configure(f"[tool.pytest.ini_options]\naddopts = '{flag}'")
    guarded.compile(layers=3)
    result = guarded.check()
    result.stdout.fnmatch_lines([f"{flag} stores no baseline unless it is typed*"])
    assert (result.ret, guarded.baselines()) == (1, before)


def test_an_update_in_the_environment_stores_nothing(project, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "--npucov-update")
    assert (project.check().ret, project.baselines()) == (1, {})


@pytest.mark.parametrize(
    "flags",
    [
        *STORING,
        "--npucov-update --npucov-fail-under=0",
        "--npucov-update --npucov-target=default",
    ],
)
def test_no_flag_stores_a_model_under_its_floor(project, flags):
    project.compile(dtype="f32")
    project.configure("fail_under = 90")
    project.pytester.makepyfile(SNAPSHOT)
    result = project.check(*flags.split())
    result.stdout.fnmatch_lines(["*its baselines are left as they were: NPU coverage is 0*"])
    assert project.baselines() == {}


def test_two_configs_cannot_overwrite_each_others_baselines(guarded):
    before = guarded.baselines()
    guarded.compile("release", layers=3)
    release = "[models.net]\npath = 'build/release'"
    guarded.write("release.toml", release)
    result = guarded.check("--npucov-update", "--npucov-config=release.toml")
    result.stdout.fnmatch_lines(["*pyproject.toml keeps the baselines of another net there"])
    assert guarded.baselines() == before
    guarded.write("release.toml", f"baselines = 'baselines-release'\n{release}")
    guarded.update("--npucov-config=release.toml")


def test_two_configs_that_read_the_same_dumps_alike_share_their_baselines(guarded):
    guarded.write("lenient.toml", "tolerance = '5%'\n[models.net]\npath = 'build/net'")
    guarded.compile(layers=3)
    guarded.update()
    guarded.update("--npucov-config=lenient.toml")
    guarded.check().assert_outcomes(passed=5)


def test_a_review_reads_a_submodule_at_the_commit_that_the_project_records(git, guarded, npucov):
    git("rm", "-rq", "--cached", "baselines")
    inner = ("-C", "baselines", "-c", "user.name=A", "-c", "user.email=a@example.com")
    git(*inner, "init", "-q", "--initial-branch=main")
    git(*inner, "add", "-A")
    git(*inner, "commit", "-qm", "Store")
    status, _, err = npucov("diff", "--git", "main")
    assert (status, "is a repository of its own" in err) == (2, True)
    git.commit("Link the baselines")
    git("checkout", "-qb", "topic")
    assert npucov("diff", "--git", "main")[0] == 0
    guarded.compile(layers=3)
    guarded.update()
    git(*inner, "commit", "-qam", "Store again")
    status, out, _ = npucov("diff", "--git", "main")
    assert (status, "1 model changed" in out) == (1, True)


def test_a_path_in_an_attribute_is_stored_and_guarded_from_the_config(
    project, monkeypatch, tmp_path
):
    def compile_(root, name):
        t = "tensor<8x8xbf16>"
        op = f'%b = acme.gemm %a, %a {{object = "{root}/{name}"}} : {t}, {t} -> {t}'
        (root / "net.mlir").write_text(
            f"func.func @f(%a: {t}) -> {t} {{\n{op}\nreturn %b : {t}\n}}"
        )

    project.write("acme.toml", "[[dialect]]\nop = 'acme.gemm'\nkind = 'matmul'")
    project.write(
        "pyproject.toml", "[tool.npucov.models.net]\npath='net.mlir'\ndialects='acme.toml'"
    )
    compile_(project.path, "fast/gemm.o")
    project.update()
    assert b'"fast/gemm.o"' in project.baselines()["baselines/net/kernels.json"]
    other = shutil.copytree(project.path, tmp_path / "other")
    monkeypatch.chdir(other)
    compile_(other, "fast/gemm.o")
    assert project.check().ret == 0
    compile_(other, "slow/gemm.o")
    assert project.check().ret == 1


@pytest.mark.parametrize("is_outside", [False, True])
def test_no_report_holds_the_path_of_the_checkout(guarded, monkeypatch, tmp_path, is_outside):
    guarded.configure("[tool.npucov.models.gone]\npath = 'build/gone'")
    guarded.compile(layers=3)
    monkeypatch.chdir(tmp_path if is_outside else guarded.path / "build")
    out = tmp_path / "out"
    reports = [f"--npucov-report={each}:{out}/r.{each}" for each in ("json", "markdown", "csv")]
    assert guarded.check(guarded.path, *reports, f"--npucov-obtained={out}").ret == 1
    texts = [file.read_text() for file in out.iterdir()]
    assert [str(guarded.path) in text for text in texts] == [False] * 4
