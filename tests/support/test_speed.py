import gc
import weakref

from pytest_npucov.support.speed import collector_paused, leave_to_collector


class Large:
    pass


def test_what_is_left_to_the_collector_lives_until_it_runs():
    with collector_paused():
        large = Large()
        watched = weakref.ref(large)
        leave_to_collector(large)
        del large
        assert watched() is not None
    gc.collect()
    assert watched() is None
