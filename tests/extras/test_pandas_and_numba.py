"""Tables as data, and functions that Numba has wrapped."""

import numpy as np
import pytest
from support import refusal

import letrec


def test_columns_are_read_afresh_by_each_call():
    pd = pytest.importorskip("pandas", reason="needs the `tables` extra")
    table = pd.DataFrame({"t": [1, 2, 3], "y": [2.0, 4.0, 7.0], "site": list("abc")})

    def loss(slope, table):
        return np.sum((slope * table.t.to_numpy() - np.asarray(table["y"])) ** 2) / len(table)

    compiled = letrec.value_and_grad(loss)
    assert compiled(2.0, table) == pytest.approx((1 / 3, -2))
    table["y"] = [2.0, 4.0, 6.0]
    assert compiled(2.0, table) == (0, 0)
    table.loc[3] = [4, 9.0, "d"]
    assert compiled(2.0, table) == (1 / 4, -2)
    assert letrec.jit(lambda: table["y"].values[-1], target="interpret")() == 9
    assert "`site` holds no plain numbers" in refusal(lambda: table["site"].to_numpy())
    # On a column, NumPy skips what is missing and arithmetic aligns the labels.
    assert "to_numpy" in refusal(lambda: np.sum(table["y"]))
    assert "to_numpy" in refusal(lambda: np.ones(4) * table["y"])
    assert "to_numpy" in refusal(lambda: table["y"][0])


def test_a_numba_function_has_a_gradient():
    numba = pytest.importorskip("numba", reason="needs the `peers` extra")

    @numba.njit(parallel=True)
    def cubes(x):
        total = 0.0
        for i in numba.prange(len(x)):
            total += x[i] ** 3
        return total

    np.testing.assert_array_equal(letrec.grad(cubes)(np.array([1.0, 2.0])), [3, 12])
