"""What the system refuses gets a message, and no traceback."""

import errno
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from pytest_npucov.support.files import Spool, write_text

MODEL = '[models.net]\npath = "build/net"\n'


def refuse(*_, **__):
    raise OSError(errno.EROFS, os.strerror(errno.EROFS))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (f'[models.{"n" * 300}]\npath = "build/net"', "is too long for a file"),
        (f'target = "{"t" * 300}.toml"\n{MODEL}', "is too long for a file"),
        (f'targets = ["a/npu.toml", "b/NPU.toml"]\n{MODEL}', "one file on some disks"),
        (f'{MODEL}[models.NET]\npath = "build/net"', "differ only by case"),
        (f"{MODEL}x = {'[' * 5000}{']' * 5000}", "nested too deeply"),
        (f"{MODEL}x = {'{a = ' * 5000}1{'}' * 5000}", "nested too deeply"),
        (f"{MODEL}entry{'.a' * 50_000} = 1", "npucov.toml:3: is nested too deeply"),
        (f"fail_under = {'9' * 5000}\n{MODEL}", "number that is too long"),
    ],
    ids=range(8),
)
def test_a_config_past_a_limit_is_bad_input(project, npucov, config, message):
    project.write("pyproject.toml", "")
    project.write("npucov.toml", config)
    status, _, error = npucov("prune")
    assert (status, message in error, len(error) < 700) == (2, True, True)
    result = project.check()
    assert (result.ret, message in result.stderr.str()) == (pytest.ExitCode.USAGE_ERROR, True)


def test_a_path_that_is_too_long_is_bad_input(project, npucov):
    status, _, error = npucov("analyze", "n" * 5000)
    assert (status, len(error) < 700) == (2, True)
    project.write("pyproject.toml", f'[tool.npucov.models.net]\npath = "{"n" * 5000}"')
    result = project.check()
    assert result.ret in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.USAGE_ERROR)
    assert "OSError" not in result.stdout.str() + result.stderr.str()


def test_a_file_with_the_longest_name_can_be_written(tmp_path):
    write_text(tmp_path / ("n" * 255), "text")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_is_bad_input():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "pytest_npucov", "targets", "--no-config"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 2)
    assert "No space left on device" in done.stderr


def test_an_update_in_a_read_only_folder_says_so(project, monkeypatch):
    project.pytester.makepyfile("def test_own(npu_snapshot): assert 1 == npu_snapshot")
    mkdir = Path.mkdir
    monkeypatch.setattr(
        Path, "mkdir", lambda p, *a, **k: (refuse if "baselines" in p.parts else mkdir)(p, *a, **k)
    )
    result = project.check("--npucov-update")
    result.stdout.fnmatch_lines(["baselines/net/census.json: cannot be written: Read-only*"])
    result.stdout.fnmatch_lines(["baselines/net/snapshots/*: cannot be written: Read-only*"])
    assert result.ret == 1
    assert not {"Traceback", "Wrote"} & set(result.stdout.str().split())


def test_a_spool_gives_its_data_back_with_a_disk_and_without(monkeypatch):
    on_disk, in_memory = Spool(), Spool()
    readers = [on_disk.put(b"one"), on_disk.put(b"two")]
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    readers.append(in_memory.put(b"three"))
    assert [read() for read in reversed(readers)] == [b"three", b"two", b"one"]
    on_disk.close()
