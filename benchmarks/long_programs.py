"""Seeded source text of any length: `f(x)` takes a vector of 20 floats and gives a float."""

import random

import numpy as np

ARGUMENT = np.linspace(0.1, 0.9, 20)
_SCALAR_FORMULAS = (
    "math.sin({a}) * {b} * 0.5 + {c} * x[{i}]",
    "({a} + {c} * {b}) / (2.0 + {b} * {b})",
    "{c} * {a} * math.exp(-{b} * {b}) + 0.1 * x[{i}]",
    "0.5 * {a} + {c} if {a} < {b} else math.cos({a} - {b})",
)
_ARRAY_FORMULAS = (
    "np.tanh({c} * {a} + {b})",
    "0.5 * ({a} - {a}.mean()) + {c} * x",
    "{a} * np.exp(-{c} * {b} * {b}) + 0.1",
    "{a} / np.sqrt(1.0 + np.sum({b} * {b})) + {c}",
    "np.where({a} > {c}, 0.5 * {a}, {c} * {b})",
    "{c} * np.sin({a}) + 0.1 * {b}[{i}]",
)


def _assignments(formulas: tuple[str, ...], first: str, count: int, pick: random.Random) -> str:
    """Each line reads the one before it, and one of the thirty before that."""
    lines = [f"    v0 = {first}"]
    for k in range(1, count):
        names = {"a": f"v{k - 1}", "b": f"v{pick.randrange(max(0, k - 30), k)}"}
        formula = pick.choice(formulas).format(**names, c=round(pick.random(), 4), i=k % 20)
        lines.append(f"    v{k} = {formula}")
    return "\n".join(lines)


def scalar_code(lines: int) -> str:
    body = _assignments(_SCALAR_FORMULAS, "x[0]", lines - 3, random.Random(0))
    return f"import math\ndef f(x):\n{body}\n    return v{lines - 4}\n"


def array_code(lines: int) -> str:
    body = _assignments(_ARRAY_FORMULAS, "x", lines - 3, random.Random(0))
    return f"import numpy as np\ndef f(x):\n{body}\n    return v{lines - 4}.sum()\n"


def small_functions(lines: int) -> str:
    """Ten lines each, with the two calls that it gets."""
    pick, count = random.Random(0), lines // 10 - 1
    text = "import math\n"
    for k in range(count):
        text += f"def g{k}(x, y):\n{_assignments(_SCALAR_FORMULAS, 'y', 6, pick)}\n    return v5\n"
    calls = "".join(f"    y = g{k}(x, y)\n    z += g{k}(x, 0.5 * y)\n" for k in range(count))
    return f"{text}def f(x):\n    y = z = x[0]\n{calls}    return y + z\n"


KINDS = {"Scalar code": scalar_code, "Array code": array_code, "Small functions": small_functions}
