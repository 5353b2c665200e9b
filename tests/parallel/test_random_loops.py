"""A few seeds of the random loops. `random_loops.py` runs any range of them."""

import pytest
from parallel import random_loops


@pytest.mark.parametrize("seed", [5, *(pytest.param(n, marks=pytest.mark.slow) for n in (0, 2, 3))])
def test_threads_share_a_random_loop_and_its_gradient(seed, tmp_path):
    assert random_loops.check(seed, tmp_path) == (True, True, True)


@pytest.mark.slow
def test_a_random_loop_with_an_obstacle_stays_in_order(tmp_path):
    assert random_loops.check(7, tmp_path) == (False, True, True)
