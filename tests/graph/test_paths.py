import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_npucov.graph.paths import fold_paths, unfold_path
from pytest_npucov.support.errors import NpucovError


@pytest.mark.parametrize(
    ("paths", "folded"),
    [
        ([f"layers.{n}.mlp" for n in range(12)], ["layers.{0..11}.mlp"]),
        ([f"h.{n}" for n in (7, 0, 5, 2, 6)], ["h.{0,2,5..7}"]),
        ([f"s.{a}.b.{b}" for a in range(2) for b in range(3)], ["s.{0,1}.b.{0..2}"]),
        (["s.0.b.0", "s.0.b.1", "s.1.b.0"], ["s.0.b.{0,1}", "s.1.b.0"]),
        (["fc1", "fc2", "", "a.01", "a.02"], ["", "a.01", "a.02", "fc1", "fc2"]),
        (["a.{0..3}"], ["a.{{0..3}}"]),
    ],
)
def test_the_stored_form_of_siblings(paths, folded):
    assert fold_paths(paths) == folded


NAMES = st.sampled_from(["0", "1", "2", "3", "10", "01", "a", "{", "}", "{1}", "{0,1}", "", "²"])


@settings(derandomize=True, database=None, deadline=None)
@given(st.sets(st.lists(NAMES, max_size=4).map(".".join), max_size=30))
def test_unfolding_gives_back_each_path_once(paths):
    unfolded = [path for text in fold_paths(paths) for path in unfold_path(text)]
    assert sorted(unfolded) == sorted(paths)


@pytest.mark.parametrize("text", ["a.{0..", "a.{x}", "a.{5..2}", "a.{0..999999999}"])
def test_a_damaged_path_is_refused(text):
    with pytest.raises(NpucovError):
        unfold_path(text)
