"""Seeded random evaluators of trees, and loops that call them: `run(w, xs, rows, tree)`."""

import random
import re

PRELUDE = """\
import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Term:
    kind: int
    parts: list["Term"]
    index: int
    factor: float


def grow(rng, depth):
    parts = [grow(rng, depth - 1) for _ in range(rng.integers(2, 4))] if depth else []
    return Term(int(rng.integers(4)), parts, int(rng.integers(-3, 3)), rng.uniform(0.5, 1.5))


def clamp(value, low, high):
    if value < low:
        return low
    return high if value > high else value


def is_near(value, other):
    return abs(value - other) < 0.4 or value > 1.7


def checked(value):
    if value < -1.95:
        raise ValueError(f"{value} is too small")
    return value


def power(value, count):
    return 1.0 if count <= 0 else math.tanh(value) * power(value, count - 1)
"""

# `$f` is a float, `$i` an integer and `$b` a test, and their capitals are simple ones. `$c` is a
# call on a part, and `$C` the loop's call.
TEMPLATES = {
    "f": """$F | $F | $f + $f | $f - $f | $F * math.tanh($f) | math.sin($f) | float(np.cos($f))
        | abs($f) | max($f, $f) | min($f, $F) | ($f if $b else $f) | clamp($f, -0.7, $F) | -$f
        | math.exp(-abs($f)) | math.log(1 + $f ** 2) | math.sqrt(1 + abs($f)) | $f / (2 + $F ** 2)
        | $f % 0.77 | $F * $b | 0.1 * $i | power($f, t.index) | math.atan2($f, 1.5 + abs($F))
        | float(np.maximum($f, $f)) | float(np.sign($f + 0.013)) * $F | math.erf($f)
        | math.hypot($f, 1.0) | checked($f) | float(np.float32(t.factor)) * $F
        | math.log($F + 1.99) | float(np.clip($f, -1.1, 1.2)) | (1.5 + abs($F)) ** math.sin($f)""",
    "F": "x | x | y | a | a | t.factor | float(w[t.index]) | 0.37 | float(row[t.index])",
    "i": "t.index | len(t.parts) | int($f + 0.013) | math.floor($f + 0.013) % 3 | int($b)",
    "I": "t.index | t.kind | int(x + 0.013)",
    "b": """$f > 0.013 | $F < $f + 0.013 | ($b and $b) | ($b or $b) | not $b | t.index > 0
        | is_near($f, $F) | math.isnan($F) | -0.51 < $f < 0.73 | $i == 1 | $b != $b""",
    "B": "x > 0.213 | t.kind == 1 | a < y + 0.013",
    "c": """value(t.parts[0], w, row, x, y) | value(t.parts[1], w, row, x, y)
        | value(t.parts[-1], w, row, $F, y) | value(t.parts[0], w, row, y, x)
        | value(t.parts[1], w, row, 0.5, $f)""",
    "C": """value(tree, w, rows[0], x, 0.25) | value(tree, w, rows[0], x, x)
        | value(tree, w, rows[i], x, float(w[0])) | value(tree, w, rows[-1 - i], 0.3, 0.01 * i)
        | value(tree.parts[0], w, rows[1], math.sin(x * float(w[1])), -x)
        | value(tree, w, rows[i // 2], x if i % 3 else -x, float(xs[-i]))""",
}
STATEMENTS = """a = $f | a = $f + $c | a = $c * math.cos($f) | if $b:;    return $f | x = $f
    | if $b:;    a = $c | if $b:;    a = $f;else:;    y = $c | if $b:;    return $c
    | for part in t.parts:;    a += value(part, w, row, x, y) / 3
    | a = sum(value(part, w, row, x, y) for part in t.parts) / 3
    | a = max(value(part, w, row, x, y) for part in t.parts)
    | for k in range(3):;    if k == t.index:;        break;    a = math.sin(a + k * $F)
    | for k in range(3):;    if k == t.index:;        return $f;    x, a = a, $f
    | try:;    a = math.sqrt($f + 0.013);except ValueError:;    a = $f
    | try:;    a = $c;except ValueError:;    return $F
    | assert $F < 50.0 | if $F > 1.97:;    raise KeyError(t.kind)
    | found = $f if t.index else None;if found is not None:;    a += found
    | a = a + (t.index if t.kind else $f)"""
LOOPS = """for i, x in enumerate(xs): | for i in range(len(xs)):;    x = xs[i]
    | for i in range(len(xs) - 1, -1, -2):;    x = xs[i] * w[2]
    | for i, x in ((k, xs[k] / 2) for k in range(len(xs))):
    | i, z = -1, -1.0;while i + 1 < len(xs):;    i += 1;    x = z = z + 0.01 * float(w[3])
    | for i in range(len(xs) + 1):;    x = xs[i]"""
TRIPS = """total += $C | total += $C * $C | out[i] = $C | seen.append($C) | total = max(total, $C)
    | v = $C;if v > 1.5 and i > 40:;    break;total += v
    | v = $C;if v < 0.013:;    continue;total += math.sqrt(v)
    | try:;    total += $C;except (ValueError, KeyError):;    total -= 1.0
    | if x > 1.9 and i > 50:;    return total;total += $C"""


def program(seed):
    rng = random.Random(seed)

    def pick(text):
        return rng.choice([option.strip() for option in text.split("|")])

    def fill(template, depth=2):
        def hole(match):
            kind = match[1].upper() if depth <= 0 and match[1] in "fib" else match[1]
            return f"({fill(pick(TEMPLATES[kind]), depth - 1)})"

        return re.sub(r"\$(\w)", hole, template)

    def block(indent, *templates):
        return [" " * indent + line for text in templates for line in fill(text).split(";")]

    lines = ["def value(t, w, row, x, y):", "    a = x * t.factor", "    if not t.parts:"]
    lines += block(8, "return $f")
    for kind in range(3):
        lines += [f"    if t.kind == {kind}:"]
        lines += block(8, *(pick(STATEMENTS) for _ in range(rng.randint(1, 2))))
        lines += block(8, "return $f") * rng.randint(0, 1)
    lines += block(4, "return math.sin(a) + $c")
    lines += ["def run(w, xs, rows, tree):", "    total, out, seen = 0.0, np.zeros(len(xs)), [0.0]"]
    lines += block(4, pick(LOOPS)) + block(8, "x = float(x)")
    lines += block(8, *(pick(TRIPS) for _ in range(rng.randint(1, 2))))
    lines += ["    return total + float(np.sum(np.sin(out))) + sum(seen) / 2"]
    return "\n".join([PRELUDE, *lines, ""])
