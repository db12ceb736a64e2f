import json

from pytest_npucov.cli import main


def test_the_list_names_every_built_in(capsys):
    assert main(["targets", "--format", "json"]) == 0
    assert [t["name"] for t in json.loads(capsys.readouterr().out)["targets"]] == [
        "default",
        "ee194",
        "edge-20tops",
        "edge-llm",
        "ethos-u55-128",
        "ethos-u65-256",
    ]
    assert main(["targets"]) == 0
    assert "edge-20tops: 4 x 50x50 arrays at 1000 MHz, 20 TOP/s peak" in capsys.readouterr().out


def test_a_file_is_printed_resolved_with_the_origin_of_each_figure(tmp_path, capsys):
    path = tmp_path / "ours.toml"
    path.write_text(
        'extends = "ee194"\nmatrix.rows = 64\n[[kernel]]\nkind = "conv"\nmax.window = 3'
    )
    assert main(["targets", str(path), "--format", "json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["figures"]["matrix.rows"] == {"value": 64, "origin": "given"}
    assert record["figures"]["matrix.cols"] == {"value": 32, "origin": "published in ee194"}
    assert record["figures"]["power.nominal.mhz"]["origin"] == "assumed in ee194"
    assert {"kind": "conv", "max": {"window": 3}} in record["kernels"]
    assert main(["targets", str(path)]) == 0
    assert "any dtype; a window of at most 3" in capsys.readouterr().out


def test_a_files_text_cannot_drive_the_terminal(tmp_path, capsys):
    path = tmp_path / "ours.toml"
    path.write_text(
        'name = "\\u001b[2J"\ndescription = "\\u001b[2J"\n[power."\\u001b[2J"]\nmhz = 1\nwatts = 1'
    )
    assert main(["targets", str(path)]) == 0
    assert "\x1b" not in capsys.readouterr().out


def test_an_unknown_target_is_bad_usage(capsys):
    assert main(["targets", "edge20tops"]) == 2
    assert "Did you mean 'edge-20tops'?" in capsys.readouterr().err


def test_a_targets_own_cycles_are_named(project, npucov):
    project.write("cycles.csv", "kernel,cycles\nrelu f32 8,5\nrelu f32 16,9")
    project.write("own.toml", 'extends = "default"\n[costs]\ntable = "cycles.csv"')
    assert "its table of 2 kernels, then from the figures" in npucov("targets", "own.toml")[1]
    assert "Cycles come from" not in npucov("targets", "default")[1]
