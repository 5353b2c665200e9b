"""A long literal of numbers is data: the code does not grow with it."""

import numpy as np
import pytest
from scripts import load
from support import agrees

import letrec


def sources(count):
    numbers = np.random.default_rng(0).normal(size=count).round(3).tolist()
    numbers[:3] = -0.0, 1e300, 5e-324
    rows = [numbers[at : at + 2] for at in range(0, count, 2)]
    terms = tuple((k - 2**62, (c, k % 3)) for k, c in enumerate(numbers))
    return {
        "list": f"t = {[0, *numbers]}; t[1] += x; return t[i], t[0], t[1], t[2]",
        "tuple": f"return {tuple(numbers)}[i] * x",
        "array": f"return np.array({numbers})[i] * x",
        "rows": f"t = {rows}; t[0].append(x); return t[i][1] * x, t[0], t[1]",
        "matrix": f"return np.array({[[row, row] for row in rows]})[i] * x",
        "tuples": f"return {terms}[i], x",
        "pairs": f"return {list(terms)}[i], x",
        "loop": f"return sum([c * x**n for _, (c, n) in {terms[3:]}])",
        "dict": f"return {dict(enumerate(numbers))}[i] * x",
    }


def function_of(tmp_path, kind, count):
    path = tmp_path / f"{kind}{count}.py"
    path.write_text(f"import numpy as np\ndef f(x, i):\n    {sources(count)[kind]}\n")
    return load(path).f


@pytest.mark.parametrize("kind", sources(4))
def test_a_table_gives_pythons_values_from_code_of_one_length(kind, tmp_path, target):
    short, long = (function_of(tmp_path, kind, count) for count in (200, 400))
    agrees(short, target, *((0.5, i) for i in (0, 2, 77, -1, -200, 200, -202)))
    if target == "native":
        lines = [letrec.jit(f).ir(0.5, 0, stage="llvm").count("\n") for f in (short, long)]
        assert lines[1] < lines[0] + 10


@pytest.mark.parametrize("kind", ["tuple", "loop"])
def test_a_table_has_no_slope_of_its_own(kind, tmp_path):
    f = function_of(tmp_path, kind, 200)
    slope = letrec.jit(letrec.grad(f), target="interpret")(0.5, 77)
    assert slope == pytest.approx((f(0.6, 77) - f(0.4, 77)) / 0.2)  # exact for a parabola


def test_a_loop_is_unrolled_if_its_items_must_be_constants(tmp_path):
    flags = tuple(k % 2 for k in range(130))
    path = tmp_path / "flags.py"
    path.write_text(f"def f(a):\n    return [a.sum(0, keepdims=k).ndim for k in {flags}]\n")
    agrees(load(path).f, "interpret", (np.ones((2, 3)),))
