import json

from msgspec import to_builtins

from pytest_npucov.traces.reading import read_trace
from pytest_npucov.traces.stored import measured_data


def test_only_a_change_of_ops_or_placement_changes_the_exact_part(write, node):
    def stored(dur, provider, build):
        nodes = [
            node("a", "Add", 0, dur, provider),
            node("p", f"QNN_{build}_1", 50, 5, "QNNExecutionProvider"),
        ]
        return to_builtins(measured_data(read_trace(write(nodes))))

    first = stored(10, "QNNExecutionProvider", 1111222233334444)
    slower = stored(20, "QNNExecutionProvider", 5555666677778888)
    fallen = stored(10, "CPUExecutionProvider", 1111222233334444)
    assert first["exact"] == slower["exact"]
    assert first["times"] != slower["times"]
    assert fallen["exact"]["op_counts"] == first["exact"]["op_counts"] == {"Add": 1, "QNN_#_1": 1}
    assert fallen["exact"]["placement"] == {
        "CPUExecutionProvider": {"Add": 1},
        "QNNExecutionProvider": {"QNN_#_1": 1},
    }


def test_the_exact_part_does_not_depend_on_the_number_of_iterations(data):
    every, last = (
        to_builtins(measured_data(read_trace(data / "block.json.gz", warmup=n))) for n in (0, 2)
    )
    assert every["exact"] == last["exact"]
    assert every["exact"]["op_counts"]["aten::addmm"] == 3
    assert json.loads(json.dumps(every)) == every
