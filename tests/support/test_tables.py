import codecs

import pytest

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.tables import read_table

TEXT = '# café\nname = "a"\n\n[[rule]]\nsize = 1\n\n[[rule]]\nsize = true\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(data):
        (tmp_path / "t.toml").write_bytes(data)
        return read_table(tmp_path / "t.toml")

    return load


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").rstrip().encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, data):
    assert load(data).data == {"name": "a", "rule": [{"size": 1}, {"size": True}]}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "latin-1"])
def test_another_encoding_is_refused_with_the_remedy(load, encoding):
    with pytest.raises(NpucovError, match=r"t.toml.*: is not UTF-8 text\n.*Save it as UTF-8"):
        load(f"{TEXT}# caf\xe9".encode(encoding))


def test_an_error_is_placed_in_the_right_table_of_an_array(load):
    with pytest.raises(NpucovError, match=r"t.toml:8: rule.size is True"):
        load(TEXT.encode()).tables("rule")[1].integer("size")


def test_a_syntax_error_has_a_line_a_column_and_a_caret(load):
    with pytest.raises(NpucovError) as caught:
        load(b'a = 1\nb = oops"\n')
    assert str(caught.value).splitlines()[:3] == [
        "t.toml:2:5: is not valid TOML: Invalid value",
        '  b = oops"',
        "      ^",
    ]


@pytest.mark.parametrize("value", ["nan", "inf", "-1", "9" * 400])
def test_a_number_must_be_finite_and_not_negative(load, value):
    with pytest.raises(NpucovError, match="Give a number"):
        load(f"a = {value}".encode()).number("a")


def test_an_escape_sequence_in_a_key_is_spelt_out(load):
    with pytest.raises(NpucovError) as caught:
        load(b'"\\u001b[2J" = 1').allow("a")
    assert "\\x1b[2J is not a known key" in str(caught.value)
