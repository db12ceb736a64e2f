import pickle
import subprocess
import sys

import pytest

from pytest_npucov.npu.target.loading import BUILT_IN, load_target
from pytest_npucov.support.errors import NpucovError

MATMUL = '[[kernel]]\nkind = "matmul"\n'


def kinds(target):
    return {rule.kind for rule in target.rules}


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_survives_pickling_and_marks_every_figure(built_in, name):
    target = built_in(name)
    assert pickle.loads(pickle.dumps(target)) == target
    assert target.files == ()
    marks = {figure.origin.partition(" in ")[0] for figure in target.figures}
    assert marks <= {"published", "fitted", "assumed"}


def test_edge_20tops_peaks_at_20_tops(built_in):
    target = built_in("edge-20tops")
    matrix = target.matrix
    assert (
        2 * matrix.count * matrix.rows * matrix.cols * matrix.rate["i8"] * target.state().mhz
        == 20e6
    )


def test_published_peaks_and_power(built_in):
    assert 2 * built_in("ee194").matrix.macs_per_cycle == pytest.approx(
        65536 / 96 + 65536 / 35, abs=0.1
    )
    assert built_in("edge-20tops").state().watts == pytest.approx(5 + 1.5 + 0.5 + 0.3)
    assert built_in("ethos-u55-128").matrix.macs_per_cycle == 128
    assert built_in("ethos-u65-256").matrix.macs_per_cycle == 256


def test_loading_a_target_does_not_import_numpy():
    code = (
        "import sys, pathlib, pytest_npucov.npu.coverage, pytest_npucov.npu.target.loading as t;"
        "t.load_target('default', pathlib.Path()); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_list_of_kernels_gets_the_default_hardware_but_not_its_kernels(target_of, built_in):
    target = target_of(MATMUL)
    assert kinds(target) == {"matmul"}
    assert target.matrix == built_in("default").matrix
    assert {figure.origin for figure in target.figures} == {"assumed in default"}


def test_hardware_alone_gets_the_default_kernels(target_of, built_in):
    target = target_of("[matrix]\nrows = 16")
    assert target.rules == built_in("default").rules
    assert (target.matrix.rows, target.matrix.cols) == (16, 64)


def test_extending_replaces_a_kinds_rules_and_keeps_the_others(toy_with):
    target = toy_with(f'without = ["attention"]\n{MATMUL}dtypes = "i8"')
    assert kinds(target) == {"matmul", "elementwise", "reduction"}
    assert [rule.dtypes for rule in target.rules if rule.kind == "matmul"] == [("i8",)]
    assert [path.name for path in target.files][1:] == ["toy.toml"]


def test_extends_is_relative_to_the_file_that_says_it(tmp_path):
    (tmp_path / "chips").mkdir()
    (tmp_path / "chips/a.toml").write_text('extends = "b.toml"')
    (tmp_path / "chips/b.toml").write_text('extends = "ee194"\nlaunch_cycles = 7')
    target = load_target("chips/a.toml", tmp_path)
    assert (target.name, target.launch_cycles, target.matrix.rows) == ("a", 7, 32)


def test_one_dram_rate_replaces_the_other(toy_with):
    target = toy_with("[memory]\ndram_gb_per_s = 0.008")
    assert target.dram_bytes_per_cycle(target.state("fast")) == 8
    assert target.dram_bytes_per_cycle(target.state("slow")) == 16


def test_own_power_states_replace_the_defaults_and_the_fastest_is_used(toy):
    assert [state.name for state in toy.power_states] == ["slow", "fast"]
    assert toy.state().name == "fast"
    with pytest.raises(NpucovError, match="Did you mean 'fast'"):
        toy.state("fats")


def test_the_fingerprint_ignores_spelling(target_of):
    one = target_of(
        '[[kernel]]\nkind = ["matmul", "conv"]\ndtypes = ["i8", "bf16"]\n[link]\ngb_per_s = 2'
    )
    other = target_of(
        'name = "x"\ndescription = "y"\nlink.gb_per_s = 2.0  # measured\n'
        '[[kernel]]\ndtypes = ["bf16", "i8"]\nkind = "conv"\n' + MATMUL + 'dtypes = ["bf16", "i8"]'
    )
    assert one.fingerprint == other.fingerprint


def test_the_fingerprint_sees_figures_rules_and_dialects(toy_with):
    changes = ["", "host.watts = 11", 'power_state = "slow"', MATMUL, MATMUL + "epilogues = []"]
    changes.append('[[dialect]]\nop = "a.b"\nkind = "relu"')
    assert len({toy_with(change).fingerprint for change in changes}) == len(changes)


def test_a_target_without_later_keys_keeps_the_fingerprint_of_release_0_1(built_in, toy):
    assert built_in("default").fingerprint == "c7d619f840b0954b"
    assert toy.fingerprint == "f03332ae0d670fff"


def test_dialect_tables_are_inherited_and_name_new_kinds(tmp_path):
    (tmp_path / "base.toml").write_text(
        '[[dialect]]\nop = "a.scan"\nkind = "mamba"\ngroup = "other"\nformula = "a + k"'
    )
    (tmp_path / "top.toml").write_text(
        'extends = "base.toml"\n[[dialect]]\nop = "a.mm"\nkind = "matmul"\n[[kernel]]\nkind = ["mamba", "swiglu"]'
    )
    target = load_target("top.toml", tmp_path, kinds=["swiglu"])
    assert [table.text("op") for table in target.dialect] == ["a.mm", "a.scan"]
    assert kinds(target) == {"mamba", "swiglu"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is an empty target"),
        ("[matrix]\nrows = 0", r":2: matrix\.rows is 0"),
        ("[matrix]\nrows = 1.5", r"matrix\.rows is 1\.5"),
        ("[memory]\n\ndram_gb_per_s = -3", r":3: memory\.dram_gb_per_s is -3"),
        ("[memory]\ndram_gb_per_s = inf", "dram_gb_per_s is inf"),
        ("[memory]\ndram_gb_per_s = 1e-300", "dram_gb_per_s is 1e-300"),
        ("[memory]\ndram_bytes = " + "9" * 400, "dram_bytes is 999"),
        ("[memory]\ndram_gb_per_s = 1\ndram_bytes_per_cycle = 1", "contradicts"),
        ("[matrix]\ncolz = 4", "Did you mean 'cols'"),
        ("[matrx]\ncols = 4", "Did you mean 'matrix'"),
        ("matrix = 4", "Give a table"),
        ("[matrix]\nrate = { int8 = 2 }", "Did you mean 'i8'"),
        ("[matrix]\nrate = { i8 = 0 }", r"matrix\.rate\.i8 is 0"),
        ("[power.eco]\nmhz = 100", r"power\.eco\.watts is missing"),
        ("[power.eco]", r"power\.eco\.mhz is missing"),
        ('power_state = "nominl"', "Did you mean 'nominal'"),
        ('[[kernel]]\nkind = "matmull"', "Did you mean 'matmul'"),
        ("[[kernel]]\ndtypes = []", r"kernel\.kind is missing"),
        (MATMUL + "dtypes = []", "takes nothing"),
        (MATMUL + 'dtypes = ["fp8"]', "Did you mean 'f8E4M3FN'"),
        (MATMUL + 'steps = ["expp"]', "Did you mean 'exp'"),
        (MATMUL + "max.k = 1\n" + MATMUL + "max.k = 0", r":6: kernel\.max\.k is 0"),
        (MATMUL + "max = { windw = 3 }", "Did you mean 'max.window'"),
        (MATMUL + "min.m = 9\nmax.m = 8", "puts m above its max"),
        (MATMUL + 'layouts = "NHWC"', 'Write it as "nhwc"'),
        (MATMUL + 'variants = ["avrage"]', "Did you mean 'average'"),
        (MATMUL + "axes = [1]", "Count from the end"),
        (MATMUL + "one_of = { window = [true] }", "holds 'True'"),
        (MATMUL + "one_of = { stride = [] }", "takes nothing"),
        (MATMUL + 'operand_dtypes = "i8"', "for each operand"),
        (MATMUL + 'operand_dtypes = ["i8", ["int8"]]', "Did you mean 'i8'"),
        (MATMUL + 'epilogues = ["rellu"]', "Did you mean 'relu'"),
        (MATMUL + 'predicate = "gone.py:check"', "is not a file"),
        ("[efficiency]\nmatmull = 0.5", "Did you mean 'matmul'"),
        ("[weights]\ncompression = 4", "up to 1"),
        ('[weights]\nmemory = "own"', r"weights\.bytes_per_cycle is missing"),
        ('extends = "ee195"', "Did you mean 'ee194'"),
        ('extends = "ee194"\nwithout = "conv"', "cannot be 'conv'"),
        ("[matrix", "not valid TOML"),
    ],
)
def test_a_broken_target_is_refused_by_name(target_of, text, message):
    with pytest.raises(NpucovError, match=message):
        target_of(text)


def test_a_cycle_of_extends_is_spelt_out(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "b.toml"')
    (tmp_path / "b.toml").write_text('extends = "./a.toml"')
    with pytest.raises(NpucovError, match=r"cycle: a\.toml -> b\.toml -> a\.toml"):
        load_target("a.toml", tmp_path)


@pytest.mark.parametrize("name", ["missing.toml", ".", "x" * 5000, "a\0b"])
def test_what_is_no_file_is_refused(tmp_path, name):
    with pytest.raises(NpucovError, match="neither a built-in target nor a file"):
        load_target(name, tmp_path)
