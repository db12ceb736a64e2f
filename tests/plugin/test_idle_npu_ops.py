"""The attributes of NPU ops that do no work themselves are guarded as those of kernels are."""

import pytest

DUMP = """func.func @main(%x: tensor<8x64xf32>) -> tensor<8x64xf32> {
  acme.wait {queue = 1, address = 64}
  acme.wait {queue = 2, address = 128}
  %0 = "acme.task"(%x) ({
  ^bb0(%y: tensor<8x64xf32>):
    %1 = acme.relu %y : tensor<8x64xf32>
    "acme.yield"(%1) : (tensor<8x64xf32>) -> ()
  }) {core = 0} : (tensor<8x64xf32>) -> tensor<8x64xf32>
  return %0 : tensor<8x64xf32>
}
"""
DIALECT = """
[[dialect]]
op = "acme.{wait,yield}"
kind = "free"
noise = ["address"]

[[dialect]]
op = "acme.task"
kind = "dispatch"

[[dialect]]
op = "acme.relu"
kind = "relu"
"""
CONFIG = 'dialects = ["acme.toml"]\n[models.net]\nfiles.npu = "net.mlir"\n'
LENIENT = 'allow_improvements = true\nallow_respelling = true\ntolerance.ops = "100%"\n'


@pytest.fixture
def changed(project):
    (project.path / "pyproject.toml").unlink()
    project.write("acme.toml", DIALECT)
    project.write("npucov.toml", CONFIG)
    project.write("net.mlir", DUMP)
    assert project.update().ret == 0

    def check(dump, policy=LENIENT):
        project.write("net.mlir", dump)
        project.write("npucov.toml", policy + CONFIG)
        return project.check()

    return check


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("core = 0", "core = 1", "task: core 0 -> 1"),
        ("queue = 2", "queue = 1", "wait: queue 2 -> 1"),
        ("queue = 2, ", "", "wait: queue 2 -> none"),
        ("{core = 0}", "", "task: core 0 -> none"),
    ],
)
def test_a_changed_attribute_fails_with_both_values_whatever_is_tolerated(changed, old, new, told):
    result = changed(DUMP.replace(old, new))
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*attribute changed at npu*", f"*acme.{told}"])


def test_noise_the_order_of_ops_and_an_ignored_op_pass(changed):
    swapped = DUMP.replace("queue = 1", "queue = 3").replace("queue = 2", "queue = 1")
    assert changed(swapped.replace("queue = 3", "queue = 2").replace("= 64", "= 8"), "").ret == 0
    assert changed(DUMP.replace("core = 0", "core = 1"), 'ignore_ops = "acme.task"\n').ret == 0


def test_one_more_op_is_a_matter_of_its_count(changed):
    more = DUMP.replace("  %0 =", "  acme.wait {queue = 3}\n  %0 =")
    assert changed(more).ret == 0
    assert ": queue" not in changed(more, "").stdout.str()
