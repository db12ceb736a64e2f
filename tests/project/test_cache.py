import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_npucov import Model, load_model
from pytest_npucov.project import analysing, cache
from pytest_npucov.project.config import read_config


@pytest.fixture
def reads(monkeypatch, tmp_path):
    """The dumps that are parsed, with an empty cache."""
    monkeypatch.setenv("NPUCOV_CACHE_DIR", str(tmp_path / "cache"))
    read, real = [], analysing.read_source
    monkeypatch.setattr(analysing, "read_source", lambda path: read.append(path) or real(path))
    return read


@pytest.fixture
def dump(tmp_path, mlp):
    (tmp_path / "net.mlir").write_text(mlp())
    return tmp_path / "net.mlir"


def test_unchanged_dumps_are_not_parsed_again(reads, dump):
    first = load_model(dump).manifest
    os.utime(dump, (0, 0))
    assert (load_model(dump).manifest, len(reads)) == (first, 1)


def test_other_content_with_the_same_size_and_time_is_a_miss(reads, dump, mlp):
    assert load_model(dump).manifest["levels"]["input"]["gemm_flops"] == 131_072
    status = dump.stat()
    dump.write_text(mlp(width=32))
    os.utime(dump, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert load_model(dump).manifest["levels"]["input"]["gemm_flops"] == 32_768


def test_another_target_is_placed_again_and_not_parsed_again(reads, dump, tmp_path):
    target = tmp_path / "npu.toml"
    for dtype, percent in (("bf16", 100), ("i8", 0)):
        target.write_text(f'[[kernel]]\nkind = "matmul"\ndtypes = ["{dtype}"]')
        assert load_model(dump, str(target)).manifest["coverage"]["percent"] == percent
    assert len(reads) == 1


def test_another_setting_dialect_or_version_is_a_miss(reads, dump, tmp_path, monkeypatch, mlp):
    dump.write_text(mlp(tail='%y = "acme.magic"($X) : ($T) -> $T'))
    target = tmp_path / "npu.toml"
    target.write_text('extends = "default"\n[[dialect]]\nop = "acme.magic"\nkind = "relu"')
    assert load_model(dump).manifest["coverage"]["uncosted_count"] == 1
    assert load_model(dump, str(target)).manifest["coverage"]["uncosted_count"] == 0
    assert load_model(dump, entry="main").manifest
    monkeypatch.setattr(cache, "__version__", "99")
    assert load_model(dump, entry="main").manifest
    assert len(reads) == 4


def test_one_changed_dump_costs_one_level_and_the_fixtures_parse_nothing(reads, tmp_path, mlp):
    for phase in ("1.input", "4.global-optimization"):
        (tmp_path / f"m.{phase}.mlir").write_text(f"// {phase}\n{mlp()}")
    assert load_model(tmp_path).manifest
    (tmp_path / "m.1.input.mlir").write_text(mlp(layers=3))
    levels = load_model(tmp_path).manifest["levels"]
    assert [level["gemm_flops"] for level in levels.values()] == [3 * 65_536, 2 * 65_536]
    model = load_model(tmp_path)
    assert (model.coverage().total_flops, len(model.graph("input").kernels) > 2) == (131_072, True)
    assert [path.name[2] for path in reads] == ["1", "4", "1"]


def test_layers_that_come_from_the_source_level_follow_a_change_of_it(reads, tmp_path, mlp):
    nameless = re.sub(r"flow.tensor.constant \S+", "arith.constant dense_resource<w>", mlp())
    (tmp_path / "m.1.input.mlir").write_text(nameless)
    for name in ("first", "second"):
        source = mlp(tail="%y = tosa.identity $X : ($T) -> $T").replace("layers.", f"{name}.")
        (tmp_path / "m.mlir").write_text(source)
        assert load_model(tmp_path).manifest["levels"]["input"]["kernels"][-1]["layer"] == (
            f"{name}.1.proj"
        )


def test_a_dump_that_changes_during_a_run_leaves_nothing_under_its_old_content(reads, dump, mlp):
    real = analysing.read_source
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysing, "read_source", lambda p: p.write_text(mlp(3)) and real(p))
        assert load_model(dump).manifest
    dump.write_text(mlp())
    assert load_model(dump).manifest["levels"]["input"]["gemm_flops"] == 131_072


@pytest.mark.parametrize("name", ["tiny_decoder", "small_cnn"])
def test_graphs_from_the_cache_give_the_manifest_that_the_dumps_give(reads, repository, name):
    folder = repository / "sample_models" / name
    assert load_model(folder).manifest
    parsed, warm = len(reads), load_model(folder, "ee194").manifest
    assert len(reads) == parsed
    shutil.rmtree(cache.folder())
    assert warm == load_model(folder, "ee194").manifest


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:],
    ],
)
def test_a_damaged_entry_is_only_a_miss(reads, dump, damage):
    first = load_model(dump).manifest
    for entry in cache.folder().iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert (load_model(dump).manifest, len(reads)) == (first, 2)


def test_a_cache_that_cannot_be_written_changes_nothing(dump, monkeypatch):
    monkeypatch.setenv("NPUCOV_CACHE_DIR", str(dump / "below a file"))
    assert load_model(dump).manifest["levels"]["input"]["gemm_flops"] == 131_072


def test_the_entries_used_longest_ago_go_first_and_foreign_files_stay(reads, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3000)
    entries = cache.Cache()
    for age, letter in enumerate("ab"):
        entries.store(letter * 64, os.urandom(1200))
        os.utime(next(cache.folder().glob(f"{letter}*")), (age, age))
    (cache.folder() / "notes.json.z").write_text("x" * 9000)
    assert entries.load("a" * 64)
    entries.store("c" * 64, os.urandom(1200))
    entries.trim()
    assert sorted(path.name[0] for path in cache.folder().iterdir()) == ["a", "c", "n"]


def test_a_reader_among_writers_sees_a_whole_entry(reads):
    contents, entries = [letter * 200_000 for letter in (b"a", b"b", b"c", b"d")], cache.Cache()

    def write_and_read(data):
        entries.store("key", data)
        return entries.load("key")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, contents * 10)) <= set(contents)


@pytest.mark.parametrize(
    "setting",
    [
        'coverage_level = "input"',
        'levels = ["input"]',
        'npu_devices = ["npu"]',
        "lowered_only = true",
        'target = "ee194"',
        'input_shapes = ["8x64"]',
        'modules = "modules.txt"',
    ],
)
def test_a_setting_gives_the_same_on_a_warm_cache_as_on_an_empty_one(reads, tmp_path, mlp, setting):
    for phase in ("1.input", "4.global-optimization"):
        (tmp_path / "net").mkdir(exist_ok=True)
        (tmp_path / f"net/m.{phase}.mlir").write_text(mlp().replace("<8x", "<?x"))
    (tmp_path / "modules.txt").write_text("Net(\n  (layers): Stack()\n)\n")

    def manifest(line):
        (tmp_path / "npucov.toml").write_text(f'[models.net]\npath = "net"\n{line}')
        return Model(read_config(tmp_path / "npucov.toml").models["net"]).manifest

    before, warm = manifest(""), manifest(setting)
    shutil.rmtree(cache.folder())
    assert before != warm == manifest(setting)
