"""Runs a line of NumPy in CPython and compiled, and compares everything that a caller can see."""

import ast
import linecache
import os
import warnings
import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from library.inputs import FLOATS, NOT_FINITE, OTHERS, VARIANTS
from scipy import fft, linalg, special

import letrec

EXHAUSTIVE = bool(os.environ.get("LETREC_EXHAUSTIVE"))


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


def _is_single(dtype):
    return np.dtype(dtype) in (np.float32, np.complex64)


def define(name, parameters, lines, **names):
    """A function with source that the compiler can find, and with `names` among its globals."""
    source = f"def {name}({', '.join(parameters)}):\n" + "".join(f"    {s}\n" for s in lines)
    file = f"<case {zlib.crc32(source.encode())}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope = GLOBALS | names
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


def compiled(text, target="native"):
    """The function of a case, as it is and compiled."""
    function = Case(text).function
    return function, letrec.jit(function, target=target)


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
            # Which parts of a sum or product that overflows are infinite depends on its grouping.
            actual, expected = (np.where(np.isfinite(z), z, np.nan) for z in (actual, expected))
        if expected.dtype.kind in "fc":
            tolerance = _SINGLE if _is_single(expected.dtype) else tolerance
            np.testing.assert_allclose(actual, expected, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)
    else:
        assert actual == expected


def memory_order(a):
    """The axes that have several elements, the outermost first."""
    axes = [axis for axis in range(a.ndim) if a.shape[axis] > 1 and a.size]
    return sorted(axes, key=lambda axis: -abs(a.strides[axis]))


def memory_orders(result):
    return [memory_order(leaf) for leaf in leaves(result) if isinstance(leaf, np.ndarray)]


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


def check_values(case, candidate, dtype=np.float64):
    """Compare results, effects on the arguments, and which results are views, on every variant."""
    for variant in VARIANTS if case.floats else ["plain"]:
        finite_only = "nonfinite" in case.without or np.dtype(dtype).kind != "f"
        if np.dtype(dtype).kind == "c" and f"complex-{variant}" in case.without:
            continue
        if variant in case.without or (finite_only and variant in NOT_FINITE):
            continue
        theirs, ours = case.arguments(variant, dtype), case.arguments(variant, dtype)
        expected, actual = outcome(case.function, theirs), outcome(candidate, ours)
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
                if "views" not in case.without:
                    assert _aliases(actual, ours) == _aliases(expected, theirs), "view or copy"
                if "order" not in case.without:
                    assert memory_orders(actual) == memory_orders(expected), "memory order"
        except Exception as error:
            error.add_note(f"{case.text}: {variant} {np.dtype(dtype)}")
            raise
