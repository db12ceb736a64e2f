import pytest

from pytest_npucov.project.zoo import members_of


@pytest.mark.parametrize(
    ("files", "stored", "names"),
    [
        (["llama-3.2-1b.mlir", "llama-3.2-3b.mlir"], [], ["llama-3.2-1b", "llama-3.2-3b"]),
        (["bert.torch.mlir", "llama-3.2-1b.mlir"], [], ["bert", "llama-3"]),
        (["a.1.mlir.gz", "a.2.mlir", "b.1.mlir"], ["b"], ["a.1", "a.2", "b"]),
        (["llama-3.2-1b.mlir"], ["llama-3.2-1b"], ["llama-3.2-1b"]),
    ],
)
def test_a_file_keeps_its_dots_only_where_it_needs_them(tmp_path, files, stored, names):
    for file in files:
        (tmp_path / file).touch()
    expected = [(name, tmp_path / file) for name, file in zip(names, files, strict=True)]
    assert members_of("*.mlir*", tmp_path, stored) == expected


def test_a_stored_model_is_looked_for_where_its_command_will_write_it(tmp_path):
    assert members_of("out/*.mlir", tmp_path, ["v1.5"]) == [("v1.5", tmp_path / "out/v1.5.mlir")]
    assert members_of("out/*/ir", tmp_path, ["v1.5"]) == [("v1.5", tmp_path / "out/v1.5/ir")]
