import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_noise.data import FixedIntervals, NoCurriculum, Proportional
from icl_noise.data.curricula import Stage


@pytest.mark.parametrize(("points", "start", "increment"), [(41, 11, 2), (101, 26, 5)])
def test_fixed_intervals_are_gargs(points, start, increment):
    curriculum = FixedIntervals(start_dims=5, interval=2_000)
    for step in (0, 1_999, 2_000, 17_000, 29_999, 30_000, 499_999):
        rises = min(15, step // 2_000)
        expected = (5 + rises, start + increment * rises)
        assert curriculum.stage(step, 500_000, Stage(20, points)) == expected


@given(
    start=st.integers(1, 30),
    share=st.floats(0.01, 1),
    steps=st.integers(1, 200),
    full=st.builds(Stage, st.integers(1, 30), st.integers(2, 101)),
)
def test_proportional_only_grows_and_is_complete_after_its_share(start, share, steps, full):
    curriculum = Proportional(start_dims=start, share=share)
    dims, points = zip(*(curriculum.stage(s, steps, full) for s in range(steps)), strict=True)
    assert list(dims) == sorted(dims)
    assert list(points) == sorted(points)
    assert dims[0] >= min(start, full.dims)
    assert points[0] >= 2
    complete = min(round(share * steps), steps - 1)
    assert (dims[complete], points[complete]) == full


def test_proportional_pace():
    curriculum = Proportional(start_dims=5, share=0.3)
    dims = [curriculum.stage(s, 1_000, Stage(20, 41)).dims for s in (0, 19, 20, 299, 300)]
    assert dims == [5, 5, 6, 19, 20]


def test_none_is_whole_from_the_start():
    assert NoCurriculum().stage(0, 100, Stage(20, 41)) == (20, 41)
