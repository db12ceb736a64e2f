import pytest

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.mark.parametrize(
    "command",
    [
        "census model.mlir",
        "passes passes.log",
        "trace trace.json",
        "diff manifest.json manifest.json",
        "analyze build/net --target pointer.toml",
    ],
)
def test_a_pointer_is_named_in_any_file_that_is_read(command, project, npucov):
    arguments = command.split()
    project.write(arguments[-1], POINTER)
    status, _, errors = npucov(*arguments)
    assert status == 2
    assert f"{arguments[-1]}: is a Git LFS pointer" in errors
    assert "git lfs pull" in errors


def test_a_pointer_in_place_of_a_baseline_is_named(guarded):
    guarded.write("baselines/net/kernels.json", POINTER)
    result = guarded.check()
    assert result.ret != 0
    assert "is a Git LFS pointer" in result.stdout.str()
