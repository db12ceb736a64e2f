from pytest_npucov.report.text import wrapped


def test_a_figure_stays_on_one_line_with_its_unit():
    lead = "x" * 94
    assert wrapped(f"{lead} 14.3 kB and 2 Bytes") == [lead, "    14.3 kB and 2 Bytes"]
    assert wrapped(f"{lead} 14.3 Bytes") == [f"{lead} 14.3", "    Bytes"]
