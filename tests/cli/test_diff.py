"""Real compiler output before and after a change; each `case.json` says what was changed."""

import json
import shutil
import tarfile

import pytest

# What the first ten lines of the failure must say.
TOLD = {
    "attention_decomposed_one_layer": [
        "fusion lost",
        "layers.1.self_attn",
        "-1 attention",
        "batch_matmul + softmax + batch_matmul",
    ],
    "compiler_upgrade": [
        "first differs at input (torch is unchanged)",
        "the compiler or its flags changed",
    ],
    "conv_img2col": ["blocks.{0,1}.0, stem.0", "-3 conv", "+3 matmul", "+3 gather"],
    "extra_transpose_kept": ["layers.1.mlp", "+1 transpose"],
    "hoisting_off": ["moved to call time", "+15 transpose"],
    "mlp_upcast": ["dtype changed", "layers.1.mlp", "-3 matmul bf16", "+3 matmul f32"],
    "npu_fallback": [
        "fell back to the host",
        "layers.1.mlp.down_proj",
        "-1 npu.matmul",
        "not lowered",
    ],
}


@pytest.fixture
def unpack(repository):
    def unpack(name, folder):
        pair = repository / "tests/data/drift" / name
        if pair.is_dir():
            shutil.copytree(pair, folder, dirs_exist_ok=True)
        else:  # a large pair is packed
            with tarfile.open(f"{pair}.tar.xz") as archive:
                archive.extractall(folder, filter="data")
        return json.loads((folder / "case.json").read_text())

    return unpack


@pytest.mark.parametrize("name", [*TOLD, "noop_renamed"])
def test_the_first_level_and_the_layers_are_found(npucov, unpack, tmp_path, name):
    case = unpack(name, tmp_path)
    status, out, _ = npucov("diff", tmp_path / "before", tmp_path / "after", "--format", "json")
    found = json.loads(out)
    assert (status, found["first_level"]) == (int(name in TOLD), case["first_level"])
    for layer in case["layers"]:
        assert any(f"{path}.".startswith(f"{layer}.") for path in found["layers"])


@pytest.mark.parametrize("name", TOLD)
def test_the_first_ten_lines_of_the_failure_tell_the_change(project, unpack, name):
    unpack(name, project.path)
    project.write("pyproject.toml", '[tool.npucov.models.net]\npath = "before"')
    project.update()
    shutil.rmtree(project.path / "before")
    (project.path / "after").rename(project.path / "before")
    lines = project.check().outlines
    start = next(at for at, line in enumerate(lines) if line.startswith("net: "))
    end = next(at for at, line in enumerate(lines) if line.startswith("Intended?"))
    told = " ".join(" ".join(lines[start : start + 10]).split())
    assert [words for words in TOLD[name] if words not in told] == []
    assert end - start < 45
    assert max(map(len, lines[start:end])) <= 100


def test_an_op_that_is_no_longer_lowered_is_never_an_improvement(project, unpack):
    unpack("npu_fallback", project.path)
    project.write(
        "pyproject.toml", '[tool.npucov.models.net]\npath = "before"\nallow_improvements = true'
    )
    project.update()
    # With nothing lowered at all, coverage is what the target could take, which is no lower.
    unpack("hoisting_off", project.path / "plain")
    shutil.copy(
        project.path / "plain/before/module.4.global-optimization.mlir", project.path / "before"
    )
    project.check().stdout.fnmatch_lines(["*fell back to the host*", "net * failed"])


def test_verbose_shows_what_one_screen_leaves_out(npucov, unpack, tmp_path):
    unpack("mlp_upcast", tmp_path)
    brief, whole = (
        npucov("diff", tmp_path / "before", tmp_path / "after", *flag)[1] for flag in ([], ["-v"])
    )
    assert "-v shows" in brief
    assert ("-v shows" in whole, "+1 matmul f32 24x64x176" in whole) == (False, True)


def test_manifests_reports_and_baselines_stand_in_for_dumps(guarded, npucov):
    guarded.check("--npucov-report=json:report.json")
    npucov("analyze", "build/net", "--target", "npu.toml", "--format", "json", "-o", "old.json")
    assert npucov("diff", "old.json", "report.json")[:2] == (0, "report.json: no drift\n")
    guarded.compile(layers=3)
    for before in ("old.json", "report.json", "baselines/net"):
        status, out, _ = npucov(
            "diff", before, "build/net", "--config", "pyproject.toml", "--format", "json"
        )
        assert (status, json.loads(out)["layers"]) == (1, ["layers.2.proj"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("[1", "is not valid JSON"),
        ("[]", "is not as npucov writes it"),
        ('{"format": 9}', "has format 9"),
    ],
)
def test_a_file_that_is_no_manifest_is_refused(project, npucov, text, words):
    project.write("other.json", text)
    status, _, err = npucov("diff", "other.json", "build/net")
    assert (status, words in err) == (2, True)


def test_dumps_with_no_level_in_common_are_not_called_equal(project, npucov):
    status, _, err = npucov("diff", *sorted((project.path / "build/net").iterdir()))
    assert (status, "no level in common" in err) == (2, True)


def test_levels_that_the_baselines_do_not_guard_are_no_drift(guarded, npucov, mlp):
    guarded.write("build/net/module.2.abi.mlir", mlp())
    assert npucov("diff", "baselines/net", "build/net", "--target", "npu.toml")[0] == 0
