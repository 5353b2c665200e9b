"""The inputs that a case may name, and the variants of them that it runs on."""

import numpy as np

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
    "fortran": lambda a, at: a.copy("F"),
    "empty": lambda a, at: np.zeros((0, *a.shape[1:]), a.dtype) if a.ndim else a.copy(),
    "hollow": lambda a, at: np.zeros((0,) * a.ndim, a.dtype),
    "single": lambda a, at: a[(*[slice(1)] * a.ndim, ...)].copy(),
    "nan": lambda a, at: _with_odd_values(a, 8 * at, 7),
    "infinite": lambda a, at: _with_odd_values(a, 1 + 2 * at, 4),
    "odd": lambda a, at: _with_odd_values(a, 3 * at, 1),
}
"""Inputs of the same types, so that one compilation serves them all."""
NOT_FINITE = ("nan", "infinite", "odd")
