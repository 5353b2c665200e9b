"""The NumPy and SciPy names in the registry. Run as a script, it rewrites the table in the docs."""

import re
from pathlib import Path

import numpy as np
from scipy import fft, linalg, special

import letrec.semantics  # noqa: F401  (registers them)
from letrec.infer.implementations import implementation_of

DOCS = Path(__file__).parents[2] / "docs" / "library.md"
_SERIES = "polynomial", "chebyshev", "legendre", "hermite", "hermite_e", "laguerre"
NAMESPACES = {
    "np": np,
    "np.linalg": np.linalg,
    "np.fft": np.fft,
    "np.lib.array_utils": np.lib.array_utils,
    "np.lib.stride_tricks": np.lib.stride_tricks,
    **{f"np.polynomial.{name}": getattr(np.polynomial, name) for name in _SERIES},
    "np.ndarray": np.ndarray,
    "np.generic": np.generic,
    "np.ufunc": np.ufunc,
    "scipy.fft": fft,
    "scipy.linalg": linalg,
    "scipy.special": special,
}
_HEADINGS = {
    "ufuncs": "Ufuncs in `np`",
    "np": "Other names in `np`",
    "np.linalg": "`np.linalg`",
    "np.fft": "`np.fft`",
    "np.lib.array_utils": "`np.lib.array_utils`",
    "np.lib.stride_tricks": "`np.lib.stride_tricks`",
    "np.polynomial": "`np.polynomial`",
    "np.ndarray": "On arrays",
    "np.generic": "On NumPy's scalars",
    "np.ufunc": "On ufuncs",
    "scipy.fft": "`scipy.fft`",
    "scipy.linalg": "`scipy.linalg`",
    "scipy.special": "`scipy.special`, besides [all its ufuncs](scipy.md#special-functions)",
}


def is_special_ufunc(target):
    """These are all registered, and `test_special.py` has them all."""
    return isinstance(target, np.ufunc) and vars(special._ufuncs).get(target.__name__) is target


def entries():
    """The namespace, name and object of everything that is registered, aliases included."""
    return [
        (prefix, name, target)
        for prefix, namespace in NAMESPACES.items()
        for name, target in sorted(vars(namespace).items())
        if implementation_of(target) and not is_special_ufunc(target)
    ]


def table():
    rows = {group: [] for group in _HEADINGS}
    for prefix, name, target in entries():
        if not name.startswith("_"):
            group = "ufuncs" if prefix == "np" and isinstance(target, np.ufunc) else prefix
            if prefix.startswith("np.polynomial."):
                group, name = "np.polynomial", f"{prefix.rpartition('.')[2]}.{name}"
            rows[group].append(f"`{name}`")
    lines = [f"| {_HEADINGS[group]} | {' '.join(names)} |\n" for group, names in rows.items()]
    return "| Where | Names |\n| --- | --- |\n" + "".join(lines)


def with_current_table(text):
    updated, count = re.subn(r"\| Where \| Names \|\n(\|.*\n)*", lambda match: table(), text)
    assert count == 1
    return updated


if __name__ == "__main__":
    DOCS.write_text(with_current_table(DOCS.read_text()))
