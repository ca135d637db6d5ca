import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from latelift.cohort.ruler import Ruler


@example([-1e308, 1e308], [-np.inf])
@example([0.0, np.inf], [-np.inf])
@given(st.lists(st.floats(allow_nan=False), max_size=20), st.lists(st.floats(), max_size=20))
def test_a_ruler_counts_as_a_binary_search_does(marks, numbers):
    marks = np.sort(marks)
    with np.errstate(over="ignore"):
        beside = [np.nextafter(marks, -np.inf), np.nextafter(marks, np.inf)]
    numbers = np.concatenate([numbers, marks, *beside])
    assert np.array_equal(Ruler(marks).below(numbers), np.searchsorted(marks, numbers))


def test_it_does_so_between_many_uneven_marks():
    marks, numbers = np.split(np.random.default_rng(0).lognormal(size=6_000), [1_000])
    marks.sort()
    assert np.array_equal(Ruler(marks).below(numbers), np.searchsorted(marks, numbers))
