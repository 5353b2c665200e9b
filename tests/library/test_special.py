"""Every ufunc of `scipy.special` against SciPy, and every slope against differences."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from library.harness import assert_same, define, outcome
from scipy import special

import letrec
import letrec.semantics.special
from letrec.host.routines import SpecialLoop
from letrec.library.scipy.special.formulas import FORMULAS
from letrec.library.scipy.special.terms import COMPLEX_SLOPES, SLOPES, SpecialCall
from letrec.primitives.scalar import Term

UFUNCS = {u.__name__: u for u in vars(special).values() if isinstance(u, np.ufunc)}
_ORDERS = {"bdtr": (1, 5), "bdtrc": (1, 5), "bdtri": (1, 5), "expn": (2,), "kn": (2,), "yn": (2,)}


def loops(ufunc):
    found = (SpecialLoop(ufunc.__name__, types) for types in ufunc.types)
    return [loop for loop in found if not set(loop.types) & set("fFg")]


def operands(loop):
    """The text of operands that lie in most domains."""
    first = list(map(str, _ORDERS.get(loop.name, ())))
    if loop.name.startswith(("mathieu", "obl_", "pro_", "lpmv")):
        first = ["1.0", "2.0"][: len(loop.operands) - 1]
    names = {"d": "x[{}]", "D": "z[{}]"}
    rest = [names.get(letter, "3").format(at) for at, letter in enumerate(loop.operands)]
    return ", ".join([*first, *rest[len(first) :]])


@pytest.mark.parametrize(
    ("target", "step"),
    [("interpret", 1), ("native", 9), pytest.param("native", 1, marks=pytest.mark.slow)],
)
def test_every_loop_gives_scipys_value(target, step):
    calls = [f"special.{name}({operands(loop)})" for name, u in UFUNCS.items() for loop in loops(u)]
    calls = list(dict.fromkeys(calls))[::step]
    function = define("values", ["x", "z"], [f"return ({', '.join(calls)})"])
    compiled = letrec.jit(function, target=target)
    x = np.array([0.7, 0.4, 0.6, 0.3, 0.2, 0.5])
    for args in (x, x + 0.3j), (x * 0.01, x - 7j):
        for call, *pair in zip(calls, compiled(*args), outcome(function, args), strict=True):
            np.testing.assert_allclose(*pair, 1e-14, err_msg=call, strict=True)


def test_arrays_dtypes_and_options(target):
    lines = [
        "out = np.zeros((2, 3))",
        "special.erfcx(x, out=out)",
        "single = x.astype(np.float32)",
        "return (out, special.k0(single), special.airy(x), special.jv(n, x + 1j), special.yn(n, x),"
        " special.kn(np.sqrt(x - 1) * 0 + 2, x), special.kelvin(2), special.wofz(single),"
        " special.erf([1j, 2]), special.eval_legendre(n, 0.3))",
    ]
    function = define("values", ["x", "n"], lines)
    args = np.array([[0.5, 1.5, 9], [2, 0.1, 30]]), np.array([0, 1, 40])
    assert_same(letrec.jit(function, target=target)(*args), outcome(function, args))


def evaluate(formula, leaves, known):
    if not isinstance(formula, Term):
        return np.float64(formula)
    if not formula.op:
        return leaves[formula.args[0]]
    if formula not in known:
        args = [evaluate(arg, leaves, known) for arg in formula.args]
        known[formula] = formula.op.meaning(formula, *args)
    return known[formula]


def outputs_with_slopes():
    for rules in SLOPES, COMPLEX_SLOPES:
        for name in rules:
            choices = loops(getattr(special._ufuncs, name))
            loop = next(o for o in choices if ("D" in o.operands) == (rules is not SLOPES))
            yield from (SpecialCall(loop, at) for at in range(len(loop.results.replace("D", "dd"))))


def test_slopes_agree_with_differences():
    """The formulas are run as they stand, since compiling them all would take half a minute."""
    random = np.random.default_rng(0)
    for output in outputs_with_slopes():
        name, letters = output.loop.name, output.loop.operands.replace("D", "dd")
        x = random.uniform(0.1, 0.9, (len(letters), 24))
        x[:, 8:] *= random.choice([-9, -1, 1, 3, 14], (len(letters), 16))
        for at, letter in enumerate(letters):
            x[at] = x[at] if letter == "d" else random.integers(0, 5, 24)
        x[0] = {"bdtr": 0.5, "bdtrc": 0.5, "_zeta": 1 + abs(x[0])}.get(name, x[0])
        if name == "_lambertw":
            x[-1] = 1e-8
        for at, formula in enumerate(output.derivative()):
            if isinstance(formula, str) or letters[at] != "d" or (name, at) == ("_lambertw", 3):
                continue
            with np.errstate(all="ignore"):
                y, step = output(*x), 2e-6 * np.eye(len(x))[:, [at]]
                expected = (output(*x + step) - output(*x - step)) / 4e-6
                found = evaluate(formula, [*x, y], {}) + 0 * y
                agree = abs(found - expected) <= 3e-5 * abs(expected) + 1e-7 * (1 + abs(y))
            assert np.isfinite(expected).sum() > 1, output
            assert agree[np.isfinite(expected)].all(), (
                output,
                at,
                x.T[~agree & np.isfinite(expected)],
            )


TAILS = {
    "special.betaln(x, 1.0)": (1e16, -1e-16, 1e-32),
    "special.log_ndtr(x)": (-1e8, 1e8, -1),
    "special.erfcx(x)": (1e8, -1e-16 / math.sqrt(math.pi), 2e-24 / math.sqrt(math.pi)),
    "special.dawsn(x)": (1e8, -0.5e-16, 1e-24),
    "special.i0e(x) * math.sqrt(2 * math.pi)": (1e12, -0.5e-18, 0.75e-30),
    "special.gammaincc(1.0, x)": (500.0, -math.exp(-500), math.exp(-500)),
    "special.betainc(2.0, 1.0, x)": (0.0, 0, 2),
    "special.rgamma(x)": (0.0, 1, 2 * np.euler_gamma),
    "special.ellipk(x)": (0.0, math.pi / 8, 9 * math.pi / 64),
    "special.lambertw(x).real": (0.0, 1, -2),
    "special.exprel(x)": (0.0, 1 / 2, 1 / 3),
    "special.j1(x)": (1e-12, 1 / 2, -3e-12 / 8),
}
"""A point where a textbook formula cancels, and the first two derivatives there."""


def test_tails_and_removable_poles():
    points, first, second = np.array(list(TAILS.values())).T
    terms = [
        text.replace("x)", f"x[{at}])").replace("x,", f"x[{at}],") for at, text in enumerate(TAILS)
    ]
    function = define("total", ["x"], [f"return {' + '.join(terms)}"], math=math)
    found = letrec.jvp(letrec.grad(function), (points.copy(),), (np.ones(len(points)),))
    np.testing.assert_allclose(found, [first, second], 1e-10)


def test_a_missing_slope_is_refused_by_name():
    with pytest.raises(letrec.CompileError, match=r"hyp1f1` has no derivative by argument 2"):
        letrec.grad(lambda b: special.hyp1f1(1.0, b, 0.5))(2.0)


def test_the_docs_name_the_functions_that_have_slopes():
    text = (Path(__file__).parents[2] / "docs" / "scipy.md").read_text()
    named = set(re.findall(r"`(\w+)`", text.partition("## Special")[2].partition("\n## ")[0]))
    assert named & set(UFUNCS) == {*SLOPES, *COMPLEX_SLOPES, *(u.__name__ for u in FORMULAS)} & set(
        UFUNCS
    )


def test_a_scalar_loop_becomes_a_kernel_with_the_same_routine():
    def fill(x):
        out = np.empty(len(x))
        for i in range(len(x)):
            out[i] = special.k0(x[i]) * special.airy(x[i])[2]
        return out

    x = np.linspace(0.1, 3, 19)
    np.testing.assert_array_equal(letrec.jit(fill)(x), fill(x))
