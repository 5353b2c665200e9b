"""Seeded random models over rose trees: `loss(p, forest)`, with the parameters of `models`."""

import random
import re

PRELUDE = """\
import math
from dataclasses import dataclass

import numpy as np


@dataclass
class State:
    h: np.ndarray
    score: float
"""

# `$v` is a vector, `$s` a scalar, `$w` a matrix and `$b` a test. `$V` and `$S` are variables.
TEMPLATES = {
    "v": """$V | $V | np.tanh($w @ $v) | np.tanh($v @ $w) | np.sin($v + $w @ $V) | $v * $V / 2
        | np.tanh($s * $v) | ($v + p['bias']) / 2 | $V[::-1] | np.maximum($v, -0.1) | np.zeros(n)
        | np.tanh(p['wide'] @ np.concatenate([$v, $v]))[n:] | p['embed'][(tree.word + 1) % 7]
        | ($v if $b else $v) | np.where($V > 0.013, $v, $s) | np.tanh(np.outer($V, $V) @ $v)
        | np.exp(-$V * $V).reshape(2, -1).T.ravel() | np.sin(np.stack([$v, $v]).sum(axis=0))""",
    "s": """$S | 0.3 | np.tanh($v @ $v) | $v[tree.word] | np.mean($v) | np.max($v) | ($s + $s) / 2
        | math.log(1 + float($s) ** 2) | 0.1 * len(tree.children) | np.sin($s * $S)""",
    "w": "p['a'] | p['b'] | p['c'].T | (p['a'] if tree.word % 2 else p['c'])",
    "b": "tree.word > 2 | not tree.children | tree.word % 2 == 0 | len(h) > 3 | $S > 0.0137",
    "V": "h | g",
    "S": "score",
}
STATEMENTS = """h = $v | g = $v | h = np.tanh($w @ $v) | score = $s | h, g = $v, $v
    | h = g * 0.5;h += $v | g = h + $V;g[:3] = $v[1:4] | h = $V * 1.0;h[tree.word] = $s
    | if $b:;    h = $v"""
CHILDREN = """for c in below:;    h = np.tanh(h + $w @ c[0]);    score = (score + c[1]) / 2
    | g = np.zeros(n);for c in below:;    g += c[0] * np.tanh($w @ h) / 3
    | g = np.tanh(sum((c[0] for c in below), $v)) | h = below[-1][0] if below else $v
    | if below:;    g = np.mean(np.array([c[0] for c in below]), axis=0)"""
RESULTS = [
    ("h, score", "{}"),
    ("State(h, score)", "(lambda s: (s.h, s.score))({})"),
    ("{'h': h, 'score': score}", "(lambda s: (s['h'], s['score']))({})"),
]


def model(seed):
    rng = random.Random(seed)

    def pick(text):
        return rng.choice([option.strip() for option in text.split("|")])

    def fill(template, depth=2):
        def hole(match):
            kind = match[1].upper() if depth <= 0 and match[1] in "vs" else match[1]
            return f"({fill(pick(TEMPLATES[kind]), depth - 1)})"

        return re.sub(r"\$(\w)", hole, template)

    result, unpack = rng.choice(RESULTS)
    steps = [pick(STATEMENTS) for _ in range(rng.randint(1, 3))]
    steps.insert(rng.randint(0, len(steps)), pick(CHILDREN))
    lines = [
        "h, g, score, n = p['embed'][tree.word], p['bias'], 0.1, len(p['bias'])",
        f"below = [{unpack.format('encode(p, child)')} for child in tree.children]",
        *(line for step in steps for line in fill(step).split(";")),
        "h = np.tanh(p['b'] @ h + g)",
        f"return {result}",
    ]
    return "\n".join(
        [
            PRELUDE,
            "def encode(p, tree):",
            *("    " + line for line in lines),
            "def loss(p, forest):",
            f"    states = [{unpack.format('encode(p, tree)')} for tree in forest]",
            "    return sum((np.sum(h * p['bias']) + score for h, score in states), 0.0)\n",
        ]
    )
