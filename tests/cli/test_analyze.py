import gzip
import json

import pytest


@pytest.fixture(autouse=True)
def _outside_a_project(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("outside"))


@pytest.fixture
def dumps(tmp_path, mlp):
    def write(*names, **changes):
        for name in names:
            (tmp_path / name).write_text(mlp(**changes))
        return tmp_path

    return write


def manifest(npucov, *arguments):
    status, out, err = npucov("analyze", *arguments, "--format", "json")
    assert (status, err) == (0, "")
    return json.loads(out)


@pytest.mark.parametrize("name", ["smolvla_fp8", "tiny_decoder", "small_cnn"])
def test_a_sample_has_mlirs_op_counts_and_pytorchs_flops(npucov, repository, name):
    folder = repository / "sample_models" / name
    levels = manifest(npucov, folder)["levels"]
    for level, truth in json.loads((folder / "truth.json").read_text())["levels"].items():
        del truth["file"]
        assert {key: levels[level][key] for key in truth} == truth
        assert levels[level]["uncosted"] == []


def test_kinds_are_ranked_by_flops_with_a_cumulative_share(npucov, repository):
    level = manifest(npucov, repository / "sample_models/smolvla_fp8")["levels"]["global-opt"]
    kinds = {kind["kind"]: kind for kind in level["kinds"]}
    assert (kinds["conv"]["count"], kinds["conv"]["flops"]) == (3, 3_623_878_656)
    int8 = kinds["dynamic_int8_matmul"]
    assert (int8["count"], int8["flops"]) == (66, pytest.approx(6_247_296_000, rel=0.01))
    flops = [kind["flops"] for kind in level["kinds"]]
    assert flops == sorted(flops, reverse=True)
    assert level["kinds"][1]["cumulative_percent"] == pytest.approx(
        100 * sum(flops[:2]) / sum(flops)
    )
    assert level["kinds"][-1]["cumulative_percent"] == 100


def test_the_terminal_report_fits_100_columns(npucov, repository):
    for format_ in ("term", "term-missing"):
        _, out, _ = npucov("analyze", repository / "sample_models/smolvla_fp8", "--format", format_)
        assert "conv needs a stride" in out
        assert max(len(line) for line in out.splitlines() if str(repository) not in line) <= 100


def test_the_suffix_decides_the_level_and_later_phases_are_skipped_with_a_note(npucov, dumps):
    folder = dumps(
        "m.2.abi.mlir",
        "m.4.GLOBAL-OPTIMIZATION.MLIR",
        "m.8.executable-sources.mlir",
        "m.12.vm.mlir",
        "notes.txt",
    )
    found = manifest(npucov, folder)
    assert list(found["levels"]) == ["abi", "global-opt"]
    assert "m.12.vm.mlir" in found["notes"][0]


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("", "input"),
        ("// torch.aten.mm and flow.executable, in a comment", "input"),
        ('"acme.note"() {was = "stablehlo.dot"} : () -> ()', "input"),
        ("%y = torch_c.from_builtin_tensor $X : $T -> !torch.vtensor<[8,64],bf16>", "torch"),
        ("%y = tosa.exp $X : ($T) -> $T", "tosa"),
        ('%y = "stablehlo.exponential"($X) : ($T) -> $T', "stablehlo"),
        ("%y = iree_tensor_ext.compute_barrier.start $X : $T -> $T", "global-opt"),
    ],
)
def test_without_a_suffix_the_content_decides_the_level(npucov, dumps, line, level):
    assert list(manifest(npucov, dumps("net.mlir", tail=line))["levels"]) == [level]


@pytest.mark.parametrize(
    ("files", "flags", "level"),
    [
        (["m.1.input.mlir", "m.4.global-optimization.mlir", "m.6.flow.mlir"], [], "flow"),
        (["m.1.input.mlir", "m.4.global-optimization.mlir"], [], "global-opt"),
        (["m.1.input.mlir", "m.6.flow.mlir"], [], "flow"),
        (["m.1.input.mlir", "m.6.flow.mlir"], ["--coverage-level", "input"], "input"),
    ],
)
def test_coverage_is_taken_at_the_last_level_with_dispatches_or_else_at_global_opt(
    npucov, dumps, files, flags, level
):
    assert manifest(npucov, dumps(*files), *flags)["targets"]["default"]["level"] == level


def test_input_shapes_size_a_dynamic_model_which_is_else_unknown(npucov, tmp_path, mlp):
    path = tmp_path / "ä model.mlir.gz"
    text = mlp(layers=1).replace("8x64", "?x64").replace("tensor.empty()", "tensor.empty(%rows)")
    sizes = (
        "%c0 = arith.constant 0 : index\n%rows = tensor.dim %x0, %c0 : tensor<?x64xbf16>\n%zero ="
    )
    path.write_bytes(gzip.compress(text.replace("%zero =", sizes).encode()))
    unsized = manifest(npucov, path)
    assert (unsized["profile"]["cycles"], unsized["coverage"]["percent"]) == (None, None)
    assert "unknown" in npucov("analyze", path)[1]
    assert (
        manifest(npucov, path, "--input-shape", "5x64")["levels"]["input"]["gemm_flops"]
        == 2 * 5 * 64 * 64
    )


def test_entry_points_are_reported_apart_and_can_be_chosen(npucov, tmp_path, mlp):
    path = tmp_path / "two.mlir"
    path.write_text(
        mlp(layers=1).replace("@main", "@decode")[:-2]
        + mlp(layers=3).replace("@main", "@prefill")[9:]
    )
    entries = manifest(npucov, path)["levels"]["input"]["entries"]
    assert {name: entry["gemm_flops"] for name, entry in entries.items()} == {
        "decode": 65_536,
        "prefill": 196_608,
    }
    assert manifest(npucov, path, "--entry", "decode")["levels"]["input"]["gemm_flops"] == 65_536


def test_of_two_configured_models_at_one_path_the_entry_chooses(npucov, dumps):
    folder = dumps("net.mlir")
    config = folder / "npucov.toml"
    config.write_text(
        '[models.a]\npath = "."\nentry = "other"\n[models.b]\npath = "."\nentry = "main"'
    )
    status, _, err = npucov("analyze", folder, "--config", config)
    assert (status, "is the path of the models a, b" in err) == (2, True)
    out = npucov("analyze", folder, "--config", config, "--entry", "main", "--format=json")[1]
    assert json.loads(out)["model"] == "b"


@pytest.mark.parametrize(("floor", "status"), [("50", 0), ("50.1", 1), ("101", 2)])
def test_the_floor_sets_the_exit_status(npucov, dumps, floor, status):
    folder = dumps("net.mlir", other={0: "f64"})
    assert npucov("analyze", folder, "--target=default", "--fail-under", floor)[0] == status


def test_the_timeline_and_the_output_go_to_files(npucov, dumps):
    folder = dumps("net.mlir")
    assert npucov(
        "analyze",
        folder,
        "--timeline",
        folder / "t.json",
        "--format",
        "csv",
        "-o",
        folder / "o.csv",
    ) == (0, "", "")
    events = json.loads((folder / "t.json").read_text())["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) == 2
    assert (folder / "o.csv").read_text().count("linalg.matmul") == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent"], "absent: is not there"),
        (["."], "holds no .mlir files"),
        (["dumps", "--target", "ee19"], "Did you mean 'ee194'?"),
        (["dumps", "--input-shape", "8,64"], "'8,64' is not a shape"),
        (["dumps", "--input-shape", "9x64"], "is 8x64, not 9x64"),
        (["dumps", "--entry", "mian"], "Did you mean 'main'?"),
        (["dumps", "--coverage-level", "flow"], "has no dump of the level flow"),
    ],
)
def test_bad_input_exits_with_2(npucov, tmp_path, mlp, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dumps").mkdir()
    (tmp_path / "dumps/net.mlir").write_text(mlp())
    status, out, err = npucov("analyze", *arguments)
    assert (status, out, words in err) == (2, "", True)


def test_two_targets_of_one_name_are_refused_and_neither_goes_unchecked(project, npucov):
    project.write("poor/npu.toml", '[[kernel]]\nkind = "conv"\n')
    targets = ("--target", "poor/npu.toml", "--target", "npu.toml")
    status, _, err = npucov("analyze", "build/net", *targets, "--fail-under", 90)
    assert (status, "two targets are named 'npu'" in err) == (2, True)
