import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_npucov import load_model
from pytest_npucov.project import cache, levels


@pytest.fixture
def reads(monkeypatch, tmp_path):
    """The dumps that are parsed, with an empty cache."""
    monkeypatch.setenv("NPUCOV_CACHE_DIR", str(tmp_path / "cache"))
    read, real = [], levels.read_module
    monkeypatch.setattr(levels, "read_module", lambda path: read.append(path) or real(path))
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


def test_another_target_setting_or_version_is_a_miss(reads, dump, tmp_path, monkeypatch):
    target = tmp_path / "npu.toml"
    for dtype, percent in (("bf16", 100), ("i8", 0)):
        target.write_text(f'[[kernel]]\nkind = "matmul"\ndtypes = ["{dtype}"]')
        assert load_model(dump, str(target)).manifest["coverage"]["percent"] == percent
    assert load_model(dump, str(target), entry="main").manifest
    monkeypatch.setattr(cache, "__version__", "99")
    assert load_model(dump, str(target), entry="main").manifest
    assert len(reads) == 4


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_entry_is_only_a_miss(reads, dump, damage):
    first = load_model(dump).manifest
    (entry,) = cache.folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (load_model(dump).manifest, len(reads)) == (first, 2)


def test_a_cache_that_cannot_be_written_changes_nothing(dump, monkeypatch):
    monkeypatch.setenv("NPUCOV_CACHE_DIR", str(dump / "below a file"))
    assert load_model(dump).manifest["levels"]["input"]["gemm_flops"] == 131_072


def test_the_entries_used_longest_ago_go_first_and_foreign_files_stay(reads, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3000)
    for age, key in enumerate("ab"):
        cache.store(key, os.urandom(1000).hex())
        os.utime(next(cache.folder().glob(f"{key}.*")), (age, age))
    (cache.folder() / "notes.txt").write_text("x" * 9000)
    assert cache.load("a")
    cache.store("c", os.urandom(1000).hex())
    assert sorted(path.name[0] for path in cache.folder().iterdir()) == ["a", "c", "n"]


def test_a_reader_among_writers_sees_a_whole_entry(reads):
    texts = [letter * 200_000 for letter in "abcd"]

    def write_and_read(text):
        cache.store("key", text)
        return cache.load("key")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, texts * 10)) <= set(texts)


def test_levels_read_side_by_side_give_the_same_manifest_and_the_same_errors(reads, tmp_path, mlp):
    folder = tmp_path / "big"
    folder.mkdir()
    for phase in ("1.input", "2.abi", "4.global-optimization"):
        (folder / f"m.{phase}.mlir").write_text(mlp(layers=150))
    command = [
        sys.executable,
        "-m",
        "pytest_npucov",
        "analyze",
        folder,
        "--no-cache",
        "--format",
        "json",
    ]
    assert json.loads(subprocess.check_output(command)) == load_model(folder).manifest
    (folder / "m.1.input.mlir").write_text(mlp(layers=150)[:-3])
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "the file ends before" in done.stderr, "Traceback" in done.stderr) == (
        2,
        True,
        False,
    )
