import json
from pathlib import Path

import pytest

from pytest_npucov.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("good.mlir").write_text("func.func @f() {\n  npu.sync\n  npu.sync\n  return\n}\n")
    Path("cut.mlir").write_text("func.func @f() {\n  npu.sync %a\n")


def test_the_table_has_the_commonest_op_first(capsys):
    assert main(["census", "good.mlir"]) == 0
    lines = capsys.readouterr().out.strip().splitlines()
    assert lines[0] == "good.mlir: 3 ops"
    assert [line.split() for line in lines[-2:]] == [["npu.sync", "2"], ["func.func", "1"]]


def test_csv_has_a_row_for_each_op(capsys):
    assert main(["census", "good.mlir", "--format", "csv"]) == 0
    assert capsys.readouterr().out == "file,op,count\ngood.mlir,func.func,1\ngood.mlir,npu.sync,2\n"


def test_a_bad_file_is_reported_and_the_others_are_still_counted(capsys):
    assert main(["census", "cut.mlir", "./good.mlir", "gone.mlir", "--format", "json"]) == 2
    out, err = capsys.readouterr()
    assert json.loads(out) == {"./good.mlir": {"func.func": 1, "npu.sync": 2}}
    assert "cut.mlir:1:16: the file ends before this '{' is closed" in err
    assert "gone.mlir: cannot be read" in err
