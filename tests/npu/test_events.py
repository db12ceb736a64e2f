from pytest_npucov.npu.events import Event, Profiler, ProfileReport


def test_an_event_gives_its_throughput():
    event = Event("mm", 0, 1000, ops=4_000_000_000, watts=2)
    assert (event.gops, event.gops_per_watt) == (4000, 2000)


def test_a_profiler_records_reports_and_clears():
    profiler = Profiler()
    profiler.record(Event("a", 0, 1000, 3_000_000, 2))
    profiler.record(Event("b", 1000, 3000, 5_000_000, 4))
    assert [event.name for event in profiler.events] == ["a", "b"]
    assert profiler.report() == ProfileReport(2, 4000, 8_000_000, 4, 14)
    assert profiler.report().gops == 2
    profiler.clear()
    assert profiler.report() == ProfileReport(0, 0, 0, 0, 0)


def test_no_time_gives_no_throughput_rather_than_an_error():
    report = ProfileReport.of([Event("view", 0, 0, 5, 1)])
    assert (report.gops, report.gops_per_watt) == (0, None)


def test_one_unknown_makes_the_total_unknown():
    report = ProfileReport.of([Event("a", 0, 1, 5, 1), Event("b", 1, 1)])
    assert (report.total_ops, report.energy_mj, report.gops) == (None, None, None)
