import codecs
import gzip
import lzma
import subprocess
import sys
import tracemalloc

import pytest

from pytest_npucov.mlir import limits
from pytest_npucov.mlir.reading import bytecode
from pytest_npucov.mlir.reading.blobs import without_blobs
from pytest_npucov.mlir.reading.source import read_source, read_start
from pytest_npucov.support.errors import NpucovError

TEXT = 'a.b "é"\n\na.c\n'
HEX = b"0F" * 1500
LIST = b"-1.5e+00, " * 300


@pytest.fixture
def saved(tmp_path):
    def save(data):
        path = tmp_path / "modèle 1.MLIR"
        path.write_bytes(data)
        return path

    return save


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_is_the_same_however_it_was_saved(saved, encoding, newline, compress):
    assert read_source(saved(compress(TEXT.replace("\n", newline).encode(encoding)))) == TEXT


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_another_encoding_is_refused_with_the_remedy(saved, encoding):
    with pytest.raises(NpucovError, match=r"is not UTF-8 text\n.*Save it as UTF-8"):
        read_source(saved(TEXT.encode(encoding)))


def test_a_line_ending_that_two_reads_divide_is_one(saved):
    assert read_source(saved(b" " + b"\r\n" * 300_000)) == " " + "\n" * 300_000


@pytest.mark.parametrize("size", [1, 7, 1000, 2049, 1 << 20])
@pytest.mark.parametrize(
    ("text", "left"),
    [
        (b'dense<"0x' + HEX + b'"> x "0x' + HEX + b'"\n', b'dense<"0x"> x "0x"\n'),
        (b"dense<[[" + LIST + b"1],\n[2]]> : t", b'dense<"0x"\n> : t'),
        (b"dense< [" + LIST + b"// a > b\n1]> : t", b'dense< "0x"\n> : t'),
        (b'dense<[1, 2]> "0x00"', b'dense<[1, 2]> "0x00"'),
        (b'"0x' + HEX + b'\na.b "s"', b'"0x\na.b "s"'),
        (b"dense<[" + LIST + b"\n%0 = a.b : t<x>", b'dense<"0x"\n%0 = a.b : t<x>'),
        (b"// dense<[" + LIST + b"\na.b : t<x>", b'// dense<"0x"\na.b : t<x>'),
    ],
    ids=["hex", "list", "comment within", "small", "open hex", "open list", "within a comment"],
)
def test_only_the_blob_goes_wherever_the_reads_fall(text, left, size):
    chunks = [text[at : at + size] for at in range(0, len(text), size)]
    assert b"".join(without_blobs(chunks)) == left


@pytest.mark.parametrize(
    ("opening", "elements", "closing"),
    [(b'"0x', HEX, b'"'), (b"[", LIST, b"1]")],
    ids=["hex", "list"],
)
def test_weights_are_never_held(saved, opening, elements, closing):
    path = saved(b"a.b dense<" + opening + elements * 10_000 + closing + b">")
    tracemalloc.start()
    try:
        assert read_source(path) == 'a.b dense<"0x">'
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (gzip.compress(b"a.b\n" * 99)[:-9], "cannot be decompressed"),
        (lzma.compress(b"a.b\n" * 99)[:-9], "cannot be decompressed"),
        (b"\x7fELF\2\1\1\0\0", "Give a dump of the IR"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"a.b\n" + b"x" * (1 << 20) + b"x\n", "MLIR:2: this line is longer than 1 MiB"),
    ],
    ids=["gzip", "xz", "binary", "lfs", "long line"],
)
def test_a_file_that_is_no_dump_is_refused(saved, data, said):
    with pytest.raises(NpucovError, match=said):
        read_source(saved(data))


def test_a_folder_or_a_missing_file_is_refused(tmp_path):
    for path in (tmp_path, tmp_path / "gone.mlir"):
        with pytest.raises(NpucovError, match="cannot be read"):
            read_source(path)


def test_too_much_text_is_refused(saved, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_CHARACTERS", 1 << 20)
    with pytest.raises(NpucovError, match="larger than 1 MiB without its weights"):
        read_source(saved(b"a.b\n" * 300_000))


def test_only_a_file_that_grows_beyond_reason_is_refused(saved, monkeypatch):
    monkeypatch.setattr(limits, "DECOMPRESSED_BYTES", 1 << 20)
    text = b'"0x' + b"0" * (1 << 22) + b'"'
    assert read_source(saved(gzip.compress(text, 0))) == '"0x"'
    with pytest.raises(NpucovError, match="times its size when decompressed"):
        read_source(saved(gzip.compress(text)))


def test_the_start_is_read_only_until_it_is_enough(saved):
    path = saved(codecs.BOM_UTF8 + b"x\n" * 50_000 + b"here\n" + b"y\n" * 3_000_000)
    start = read_start(path, lambda text: "here" in text)
    assert "here" in start
    assert len(start) < 200_000
    assert len(read_start(path, lambda text: False)) == 4 << 20
    assert read_start(saved(TEXT.encode()), lambda text: False) == TEXT


def test_reading_the_start_does_not_import_the_parser():
    code = "import sys, pytest_npucov.mlir.reading.source; sys.exit('lark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_bytecode_without_a_tool_says_what_to_install(saved, monkeypatch):
    monkeypatch.setattr(bytecode, "_tools", list)
    with pytest.raises(NpucovError, match="iree-opt or mlir-opt"):
        read_source(saved(b"ML\xefR\0"))


@pytest.mark.usefixtures("mlir")
def test_broken_bytecode_gives_the_complaint_of_the_tool(saved):
    with pytest.raises(NpucovError, match=r"cannot read\n  iree-opt: .*error"):
        read_source(saved(b"ML\xefR\0"))


def test_a_file_that_will_grow_beyond_reason_is_refused_before_it_has(saved, monkeypatch):
    monkeypatch.setattr(limits, "DECOMPRESSED_BYTES", 1 << 27)
    monkeypatch.setattr(limits, "COMPRESSION_RATIO", 100)
    zeros = gzip.compress(b"0" * (1 << 20))
    # The file must be well beyond what Python reads ahead, which is 256 KiB in 3.14.
    damaged_before_the_limit = gzip.compress(b'"0x') + zeros * 100 + b"\xff" * len(zeros) * 900
    with pytest.raises(NpucovError, match="times its size when decompressed"):
        read_source(saved(damaged_before_the_limit))
