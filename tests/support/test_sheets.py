import pytest

from pytest_npucov.support.errors import NpucovError
from pytest_npucov.support.sheets import csv_rows, cycles_in


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("Cycles,Name\n12,a;b,c\n", 2),
        ('sep=;\r\n"Cycles";"Name"\r\n;\r\n12;"a;b,c"\r\n', 4),
        ('Our "name, and cycles\n\ncycles\t name\n12\ta;b,c', 4),
    ],
)
def test_a_sheet_is_read_from_its_header_on(text, line, tmp_path):
    (tmp_path / "a.csv").write_bytes(text.encode())
    ((place, cells),) = csv_rows(tmp_path / "a.csv", ("name", "cycles"), "", open_ended="name")
    assert (place.rpartition(":")[2], cells) == (str(line), {"cycles": "12", "name": "a;b,c"})


@pytest.mark.parametrize("text", ["5.120", "5,120"])
def test_a_mark_that_may_stand_for_thousands_is_refused(text):
    with pytest.raises(NpucovError, match="thousands"):
        cycles_in(text, "a.csv:2")
