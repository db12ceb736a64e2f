import json
import shutil
import tomllib

import pytest

from pytest_npucov import load_model
from pytest_npucov.project.pipelines.iree import IREE

LEVELS = ["graph", "selected", "scheduled"]
FILES = "".join(f'files.{name} = "dumps/mlp.{at}.mlir"\n' for at, name in enumerate(LEVELS))


@pytest.fixture
def acme(project, repository):
    """A project with the dumps of the example compiler, whose package is not installed."""
    (project.path / "pyproject.toml").unlink()
    shutil.copytree(repository / "examples/acme/dumps", project.path / "dumps")
    for name in ("dialect.toml", "pipeline.toml"):
        shutil.copy(repository / "examples/acme/acme_npucov" / name, project.path)
    project.write("npucov.toml", f'dialects = ["dialect.toml"]\n[models.mlp]\n{FILES}')
    return project


@pytest.fixture
def installed(repository, tmp_path, monkeypatch):
    """The example package, as an installer would leave it in a folder on the path."""
    source, site = repository / "examples/acme", tmp_path / "site"
    shutil.copytree(source / "acme_npucov", site / "acme_npucov")
    groups = tomllib.loads((source / "pyproject.toml").read_text())["project"]["entry-points"]
    (record := site / "acme_npucov-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-npucov\nVersion: 1.0\n")
    lines = [
        line
        for group, points in groups.items()
        for line in (f"[{group}]", *(f"{name} = {value}" for name, value in points.items()))
    ]
    (record / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(site)
    return site


def analysed(npucov, *arguments):
    status, out, err = npucov("analyze", *arguments, "--format", "json")
    assert status == 0, err
    return json.loads(out)


def edit(project, name, old, new):
    text = (project.path / name).read_text()
    assert old in text
    project.write(name, text.replace(old, new))


def test_levels_on_the_command_line_have_any_names_in_the_order_given(acme, npucov):
    levels = ["--level=stream=dumps/mlp.0.mlir", "--level=input=dumps/mlp.2.mlir"]
    manifest = analysed(npucov, *levels, "--dialect=dialect.toml")
    assert list(manifest["levels"]) == ["stream", "input"]
    assert (manifest["coverage"]["lowered"], manifest["levels"]["input"]["dispatches"]) == (True, 2)
    early = analysed(npucov, *levels, "--dialect=dialect.toml", "--coverage-level=stream")
    assert not early["coverage"]["lowered"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--level=graph"], "names no file"),
        (["--level=a b=dumps/mlp.0.mlir"], "cannot name a level"),
        (["--level=a=dumps/mlp.0.mlir", "--level=A=dumps/mlp.1.mlir"], "two levels are named"),
        (["--level=graph=dumps/mlp.0.mlir", "--coverage-level=grap"], "Did you mean 'graph'"),
        (["dumps", "--pipeline=sofgo"], "Did you mean 'sophgo'"),
        (["dumps", "--pipeline=sophgo"], "has no dump of a level of the pipeline sophgo"),
        (["dumps"], "files.NAME or as --level NAME=FILE"),
    ],
)
def test_wrong_levels_are_explained(arguments, message, acme, npucov):
    status, _, err = npucov("analyze", *arguments)
    assert (status, message in err) == (2, True), err


def test_a_level_that_a_model_cannot_have_is_refused_with_its_line(acme):
    edit(acme, "npucov.toml", "[models.mlp]", '[models.mlp]\nexpect.selectd."acme.gemm" = 2')
    result = acme.check()
    assert result.ret != 0
    assert "npucov.toml:3: models.mlp.expect.selectd is not a known" in str(result.stderr) + str(
        result.stdout
    )


def test_the_guard_finds_the_level_the_layer_and_the_cost_in_a_pipeline_of_ones_own(acme):
    edit(acme, "npucov.toml", "[models.mlp]", '[models.mlp]\nexpect.selected."acme.gemm" = 2')
    acme.update()
    lines = (acme.path / "dumps/mlp.2.mlir").read_text().splitlines()
    activation, yielded, end = lines[5:8]
    on_host = activation.replace("acme.", "graph.").replace("(%0)", "(%first)")
    lines[3] = lines[3].replace("%hidden", "%first")
    lines[5:8] = [yielded.replace("%1", "%0"), end, on_host.replace("%1", "%hidden")]
    acme.write("dumps/mlp.2.mlir", "\n".join(lines))
    said = " ".join(acme.check().stdout.str().split())
    assert "first differs at scheduled (graph, selected are unchanged)" in said
    assert "fell back to the host at scheduled in mlp.act" in said
    assert "NPU coverage fell from 100.0% to 99.2% of FLOPs; dispatches 2 -> 3" in said


def test_a_tensor_that_moves_from_l1_to_dram_is_a_spill(acme, repository):
    shutil.copytree(repository / "tests/data/tenstorrent_mlp", acme.path / "net")
    acme.write("npucov.toml", 'allow_improvements = true\n[models.net]\npath = "net"')
    acme.update()
    edit(
        acme,
        "net/mlp.ttnn.mlir",
        "bf16>, #l1>",
        "bf16>, #dram>",
    )
    result = acme.check()
    assert (result.ret, "writes to DRAM, and wrote to L1" in result.stdout.str()) == (1, True)


def test_a_pipeline_file_sorts_a_folder_by_marks(acme):
    model = load_model("dumps", dialects=["dialect.toml"], pipeline="pipeline.toml")
    assert (list(model.levels), model.level) == (LEVELS, "scheduled")
    for level in LEVELS:
        assert [k.layer for k in model.graph(level).kernels] == ["mlp.up", "mlp.act", "mlp.down"]


def test_a_level_of_ones_own_stands_among_irees_where_it_is_written():
    def order(*written):
        return IREE.including(written).in_order(["torch", "input", "stream", *written])

    assert order("npu") == ["torch", "input", "stream", "npu"]
    assert order("input", "npu") == ["torch", "input", "npu", "stream"]
    assert order("npu", "input") == ["torch", "npu", "input", "stream"]


def test_editing_a_dialect_file_starts_a_new_analysis(acme, npucov):
    arguments = "dumps/mlp.0.mlir", "--dialect=dialect.toml", "--no-config"
    before = analysed(npucov, *arguments)["levels"]["input"]["other_flops"]
    edit(acme, "dialect.toml", "r * r", "r * r * r")
    assert analysed(npucov, *arguments)["levels"]["input"]["other_flops"] == before + 8 * 256


@pytest.mark.parametrize(
    "command", ["analyze", "layers", "plan", "init", "describe", "passes", "targets"]
)
def test_every_command_refuses_a_faulty_description_in_the_same_words(command, acme, npucov):
    edit(acme, "dialect.toml", '"matmul"', '"matmull"')
    subject = "default" if command == "targets" else "dumps/mlp.0.mlir"
    status, _, err = npucov(command, subject, "--dialect=dialect.toml")
    assert (status, "dialect.toml:18: dialect.kind cannot be 'matmull'" in err) == (2, True), err


def test_an_installed_package_adds_a_dialect_a_pipeline_and_a_target(acme, installed, npucov):
    (acme.path / "npucov.toml").unlink()
    status, out, _ = npucov("init", "dumps", "--target", "acme-one")
    assert (status, "dumps: graph, selected, scheduled (acme)" in out) == (0, True)
    manifest = analysed(npucov, "dumps", "--config=npucov.toml")
    assert (list(manifest["levels"]), list(manifest["targets"])) == (LEVELS, ["acme-one"])
    assert (manifest["coverage"]["percent"], manifest["levels"]["graph"]["uncosted"]) == (100, [])
    assert "squared_relu" in npucov("targets", "acme-one")[1]
    assert "\nacme-one: " in npucov("targets")[1]


def test_a_broken_entry_point_is_named(acme, installed, npucov):
    record = installed / "acme_npucov-1.0.dist-info/entry_points.txt"
    record.write_text(record.read_text().replace(":DIALECT", ":GONE"))
    status, _, err = npucov("analyze", "dumps/mlp.0.mlir")
    assert (status, "acme = acme_npucov:GONE of npucov.dialects" in err) == (2, True), err


@pytest.mark.parametrize(
    ("folder", "pipeline", "levels"),
    [
        ("sophgo_resnet18", "sophgo", "top, tpu, final"),
        ("tenstorrent_mlp", "tenstorrent", "ttir, ttnn"),
    ],
)
def test_a_vendors_folder_is_recognised(folder, pipeline, levels, acme, repository, npucov):
    shutil.copytree(repository / "tests/data" / folder, acme.path / "net")
    assert ", ".join(load_model("net").levels) == levels
    assert f"net: {levels} ({pipeline})" in npucov("init", "net")[1]
    assert f'pipeline = "{pipeline}"' in (acme.path / "npucov.toml").read_text()


def test_a_lone_dump_keeps_the_level_input_until_its_pipeline_is_named(acme, npucov):
    x = "tensor<4xf32>"
    acme.write(
        "net/a.mlir", f'func.func @f(%a: {x}) {{\n%0 = "onnx.Relu"(%a) : ({x}) -> {x}\nreturn\n}}'
    )
    manifest = analysed(npucov, "net")
    assert list(manifest["levels"]) == ["input"]
    assert manifest["notes"] == [
        'Read as the level input. pipeline = "onnx-mlir" gives it its own name.'
    ]
    assert "net: onnx (onnx-mlir)" in npucov("init", "net")[1]


def test_a_source_dialect_is_judged_by_the_target(acme, repository, npucov):
    top = repository / "tests/data/sophgo_resnet18/resnet18.top.mlir.xz"
    assert npucov("analyze", str(top), "--target=npu.toml", "--fail-under=99")[0] == 1
