import tomllib


def test_a_fresh_folder_gets_a_config_that_works(project, npucov):
    (project.path / "pyproject.toml").unlink()
    assert npucov("init", "build/net")[0] == 0
    assert tomllib.loads((project.path / "npucov.toml").read_text()) == {
        "models": {"net": {"path": "build/net"}}
    }
    project.update().assert_outcomes(passed=5)


def test_an_existing_pyproject_keeps_its_text_and_gains_each_model_once(project, npucov):
    before = b'# mine\r\n[project]\r\nname = "compiler"\r\n'
    (project.path / "pyproject.toml").write_bytes(before)
    project.compile("llama 3.1")
    for _ in range(2):
        assert npucov("init", "build", "--target", "npu.toml")[0] == 0
    after = (project.path / "pyproject.toml").read_bytes()
    assert after.startswith(before)
    assert tomllib.loads(after.decode())["tool"]["npucov"]["models"] == {
        "llama_3_1": {"path": "build/llama 3.1", "target": "npu.toml"},
        "net": {"path": "build/net", "target": "npu.toml"},
    }


def test_a_folder_without_dumps_writes_nothing(project, npucov):
    (project.path / "pyproject.toml").unlink()
    (project.path / "empty").mkdir()
    status, _, err = npucov("init", "empty")
    assert (status, "holds no .mlir files" in err, (project.path / "npucov.toml").exists()) == (
        2,
        True,
        False,
    )


def test_a_single_device_that_the_compiler_named_is_not_offered(project, npucov, mlp):
    (project.path / "pyproject.toml").unlink()
    move = "%on = flow.tensor.transfer $X : $T to #hal.device.affinity<@__device_0>"
    project.write("one/module.1.input.mlir", mlp(tail=move))
    assert npucov("init", "one")[0] == 0
    assert "npu_devices" not in (project.path / "npucov.toml").read_text()


def test_the_devices_of_a_dump_are_offered_in_a_comment(project, npucov, mlp):
    (project.path / "pyproject.toml").unlink()
    moves = "\n".join(
        f"%on_{name} = flow.tensor.transfer $X : $T to #hal.device.affinity<@{name}>"
        for name in ("npu", "cpu")
    )
    project.write("two/module.1.input.mlir", mlp(tail=moves))
    assert npucov("init", "two")[0] == 0
    assert '\n# npu_devices = ["cpu", "npu"]\n' in (project.path / "npucov.toml").read_text()
