"""Runs a line of NumPy in CPython and compiled, and compares everything that a caller can see."""

import ast
import linecache
import warnings
import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, linalg, special

import letrec

_random = np.random.default_rng(5)
_root = _random.normal(size=(3, 3))

FLOATS = {
    "z": np.array(1.7),
    "x": np.float64(-1.3),
    "v": _random.normal(0, 3, 5),
    "w": _random.normal(0, 3, 5),
    "u": _random.normal(0, 3, 4),
    "e": _random.normal(0, 3, 3),
    "p": _random.uniform(0.05, 0.95, 5),
    "up": np.array([-4.2, -1.1, 1.2, 2.5, 6.1]),
    "m": _random.normal(0, 3, (3, 4)),
    "n": _random.normal(0, 3, (3, 4)),
    "sq": _random.normal(0, 3, (3, 3)),
    "pd": _root @ _root.T + 4 * np.eye(3),
    "t": _random.normal(0, 3, (2, 3, 4)),
    "sqs": _random.normal(0, 3, (2, 3, 3)),
}
"""The inputs that a case may name. Each variant changes these, and gradients are of these."""
OTHERS = {
    "f": 0.7,
    "k": 2,
    "i": np.array([2, 0, -1, 2]),
    "j": np.array([[0, 2], [1, 1]]),
    "bits": np.array([5, 0, 12, -7, 1]),
    "b": np.array([True, False, False, True, True]),
    "mask": _random.random((3, 4)) < 0.5,
}
_IMAGINARY = {name: _random.normal(size=np.shape(value)) for name, value in FLOATS.items()}
_IMAGINARY["pd"] = (_IMAGINARY["pd"] - _IMAGINARY["pd"].T) / 2
FLOATS |= {f"c{name}": FLOATS[name] + 1j * _IMAGINARY[name] for name in FLOATS}
"""`cv` is `v` with imaginary parts, and so on. Each real input becomes that in a complex run."""
OTHERS["cf"] = 0.3 - 1.1j
FLOATS["cz"] = np.asarray(FLOATS["cz"])


def _shrunk(a, by):
    return a - by if a > by else 0


GLOBALS = {
    "letrec": letrec,
    "np": np,
    "fft": fft,
    "linalg": linalg,
    "special": special,
    "stride_tricks": np.lib.stride_tricks,
    "vectorized": np.vectorize(_shrunk, otypes=[float]),
    "__name__": "cases",
}
_SINGLE = 3e-5
_ODD = np.array([np.nan, np.inf, 0.0, -np.inf, -0.0, 1.0, np.inf, -1.0])


def _strided(a):
    """The same values, running backwards with gaps through memory in Fortran order."""
    view = np.zeros([2 * extent for extent in a.shape], a.dtype, order="F")
    view = view[(*[slice(None, None, -2)] * a.ndim, ...)]
    view[...] = a
    return view


def _with_odd_values(a, start, step):
    a = a.copy()
    places = a.reshape(-1)[start % step :: step]
    places[:] = np.resize(np.roll(_ODD, -start), len(places))
    return a


VARIANTS = {
    "plain": lambda a, at: a.copy(),
    "strided": lambda a, at: _strided(a),
    "empty": lambda a, at: np.zeros((0, *a.shape[1:]), a.dtype) if a.ndim else a.copy(),
    "hollow": lambda a, at: np.zeros((0,) * a.ndim, a.dtype),
    "single": lambda a, at: a[(*[slice(1)] * a.ndim, ...)].copy(),
    "nan": lambda a, at: _with_odd_values(a, 8 * at, 7),
    "infinite": lambda a, at: _with_odd_values(a, 1 + 2 * at, 4),
    "odd": lambda a, at: _with_odd_values(a, 3 * at, 1),
}
"""Inputs of the same types, so that one compilation serves them all."""
_NOT_FINITE = ("nan", "infinite", "odd")


def _is_single(dtype):
    return np.dtype(dtype) in (np.float32, np.complex64)


def define(name, parameters, lines):
    """A function with source that the compiler can find."""
    source = f"def {name}({', '.join(parameters)}):\n" + "".join(f"    {s}\n" for s in lines)
    file = f"<case {zlib.crc32(source.encode())}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope = dict(GLOBALS)
    exec(compile(source, file, "exec"), scope)
    return scope[name]


@dataclass(frozen=True)
class Case:
    """Statements and a last expression, separated by semicolons, then `# raises` if NumPy does.

    `without` names the variants, dtypes and checks that do not apply.
    """

    text: str
    without: tuple[str, ...] = ()

    @property
    def raises(self):
        return self.text.endswith("# raises")

    def parts(self):
        """A case for each item, if this is nothing but a tuple."""
        first, *rest = ast.parse(self.text).body
        several = not rest and isinstance(first, ast.Expr) and isinstance(first.value, ast.Tuple)
        items = first.value.elts if several else []
        return [Case(ast.unparse(item), self.without) for item in items]

    @cached_property
    def parameters(self):
        names = {node.id for node in ast.walk(ast.parse(self.text)) if isinstance(node, ast.Name)}
        return [name for name in (*FLOATS, *OTHERS) if name in names]

    @cached_property
    def floats(self):
        return [name for name in self.parameters if name in FLOATS]

    @cached_property
    def function(self):
        *statements, last = self.text.split("; ")
        return define("case", self.parameters, [*statements, f"return {last}"])

    def arguments(self, variant="plain", dtype=np.float64):
        def make(at, name):
            if name in OTHERS:
                return np.copy(OTHERS[name]) if np.ndim(OTHERS[name]) else OTHERS[name]
            value = np.asarray(FLOATS[name])
            if np.iscomplexobj(value):
                value = value.astype(np.complex64 if _is_single(dtype) else complex)
            elif np.dtype(dtype).kind == "c":
                value = np.asarray(FLOATS[f"c{name}"], dtype)
            elif dtype is np.bool_ or dtype is np.uint8:
                value = np.asarray(value > 0 if dtype is np.bool_ else abs(value) * 20, dtype)
            else:
                value = value.astype(dtype)
            value = VARIANTS[variant](value, at)
            return value if isinstance(FLOATS[name], np.ndarray) else value[()]

        return [make(at, name) for at, name in enumerate(self.parameters)]


def outcome(function, args):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return function(*args)
        except Exception as error:
            return error


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def assert_same(actual, expected, tolerance=1e-12):
    """Class, dtype, shape and value."""
    if isinstance(expected, Exception):
        # NumPy's private subclasses stand for the public class that they derive from.
        public = next(c for c in type(expected).__mro__ if "._" not in c.__module__)
        assert isinstance(actual, public), f"{actual!r} where NumPy raises {expected!r}"
        return
    if isinstance(actual, Exception):
        raise actual
    assert type(actual) is type(expected), f"{actual!r} where NumPy gives {expected!r}"
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (actual, expected)
        if expected.dtype.kind == "c":
            # Which part of a number that is not finite is infinite, and which NaN, is left open.
            actual, expected = (np.where(np.isfinite(z), z, np.nan) for z in (actual, expected))
        if expected.dtype.kind in "fc":
            tolerance = _SINGLE if _is_single(expected.dtype) else tolerance
            np.testing.assert_allclose(actual, expected, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)
    else:
        assert actual == expected


def _aliases(result, args):
    """For each array in the result, whether it is writable and which arguments it is a view of."""
    arrays = [leaf for leaf in leaves(result) if isinstance(leaf, np.ndarray)]
    given = [arg for arg in args if isinstance(arg, np.ndarray)]
    return [
        [leaf.flags.writeable, *(np.shares_memory(leaf, arg) for arg in given)]
        for leaf in arrays
        if leaf.size
    ]


class Refused(Exception):
    """A case that was written for real numbers says that it does not take complex ones."""


def check_values(case, compiled, dtype=np.float64):
    """Compare results, effects on the arguments, and which results are views, on every variant."""
    for variant in VARIANTS if case.floats else ["plain"]:
        finite_only = "nonfinite" in case.without or np.dtype(dtype).kind != "f"
        if np.dtype(dtype).kind == "c" and f"complex-{variant}" in case.without:
            continue
        if variant in case.without or (finite_only and variant in _NOT_FINITE):
            continue
        theirs, ours = case.arguments(variant, dtype), case.arguments(variant, dtype)
        expected, actual = outcome(case.function, theirs), outcome(compiled, ours)
        if variant == "plain" and np.dtype(dtype).kind == "f":
            assert isinstance(expected, Exception) == case.raises, f"NumPy gives {expected!r}"
        elif isinstance(actual, letrec.CompileError):
            # Types that NumPy rejects, or half precision, may be refused before anything runs.
            half = any(getattr(leaf, "dtype", None) == np.float16 for leaf in leaves(expected))
            if half or isinstance(expected, Exception):
                return
            if np.dtype(dtype).kind == "c" and "complex" in actual.message:
                raise Refused(actual.message)
        try:
            assert_same(actual, expected, _SINGLE if _is_single(dtype) else 1e-12)
            if not isinstance(expected, Exception):
                assert_same(ours, theirs)
                if "views" not in case.without and f"{variant}-views" not in case.without:
                    assert _aliases(actual, ours) == _aliases(expected, theirs), "view or copy"
        except Exception as error:
            error.add_note(f"{case.text}: {variant} {np.dtype(dtype)}")
            raise


def _float_paths(value, path):
    if isinstance(value, tuple | list):
        return [p for at, item in enumerate(value) for p in _float_paths(item, f"{path}[{at}]")]
    is_number = isinstance(value, np.ndarray | np.generic | float | complex)
    is_double = is_number and np.result_type(value) in (np.float64, np.complex128)
    return [(path, value)] if is_double else []


def random_like(random, value):
    made = random.normal(size=np.shape(value))
    return made + 1j * random.normal(size=np.shape(value)) if np.iscomplexobj(value) else made


def weighted_sum(case, dtype=np.float64):
    """The case as a scalar function of its inputs and weights, and random weights; or None."""
    paths = _float_paths(outcome(case.function, case.arguments(dtype=dtype)), "result")
    if not paths or not case.floats or "gradient" in case.without:
        return None
    *statements, last = case.text.split("; ")
    terms = [f"np.sum(weights[{at}] * {path}).real" for at, (path, _) in enumerate(paths)]
    lines = [*statements, f"result = {last}", f"return {' + '.join(terms)}"]
    random = np.random.default_rng(1)
    weights = tuple(np.asarray(random_like(random, value)) for _, value in paths)
    return define("loss", [*case.parameters, "weights"], lines), weights


def check_gradient(case, target, dtype=np.float64):
    """Compare the value with NumPy's, and the gradient with its central differences."""
    loss, weights = weighted_sum(case, dtype)
    count = len(case.floats)
    compiled = letrec.jit(letrec.value_and_grad(loss, tuple(range(count))), target=target)

    def nudged(at, index, step):
        args = case.arguments(dtype=dtype)
        moved = np.array(args[at])
        moved[index] += step
        args[at] = moved if isinstance(args[at], np.ndarray) else moved[()]
        return outcome(loss, [*args, weights])

    expected = [np.zeros_like(value) for value in case.arguments(dtype=dtype)[:count]]
    for at, slopes in enumerate(expected):
        for unit in (1, 1j) if np.iscomplexobj(slopes) else (1,):
            for index in np.ndindex(slopes.shape):
                rise = nudged(at, index, 1e-6 * unit) - nudged(at, index, -1e-6 * unit)
                slopes[index] += unit * rise / 2e-6
    scale = max(1, abs(nudged(0, ..., 0)))
    assert np.isfinite(scale), "the case must be finite on its plain inputs"
    for variant in ("plain", "strided"):
        value, actual = compiled(*case.arguments(variant, dtype), weights)
        np.testing.assert_allclose(value, nudged(0, ..., 0), 0, 1e-12 * scale)
        for name, ours, theirs in zip(case.floats, actual, expected, strict=True):
            assert np.result_type(ours) == theirs.dtype
            np.testing.assert_allclose(
                ours, theirs, 1e-5, 1e-8 * scale, err_msg=f"{name} {variant}"
            )


def check_as_complex(case, target, dtype=np.complex128, gradient=False):
    """On complex inputs, each expression of a real case is right or is refused by name."""
    try:
        check_values(case, letrec.jit(case.function, target=target), dtype)
    except Refused:
        for part in case.parts():
            check_as_complex(part, target, dtype, gradient)
        return
    if isinstance(outcome(case.function, case.arguments(dtype=dtype)), Exception):
        for part in case.parts():
            check_as_complex(part, target, dtype, gradient)
    elif gradient and weighted_sum(case, dtype):
        check_gradient(case, target, dtype)
