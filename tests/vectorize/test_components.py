"""Random array code on long arrays of short vectors, against NumPy and finite differences."""

import random
import runpy

import numpy as np
import pytest
from native.support import AVX2

import letrec

STATEMENTS = [
    "{new} = {x} / np.sqrt(np.sum({y} * {y}, axis=1, keepdims=True) + 1)",
    "{new} = {x} * ({x} * {y}).sum(axis=-1)[:, None] + w",
    "{new} = np.sin({x}) * s[:, None] - {y}[:, :1]",
    "{new} = ({x}.T * ({y}.T ** 2).sum(axis=0)).T",
    "{new} = {x}[::-1] * {y}[:, 1:2] + {x}.sum(axis=0) / 50",
    "{new} = {x} - {y}; {new}[:, 0] *= {new}[:, 1]",
    "{new} = {x} * s[:, None]; alias = {new}[3:]; alias += {new}.sum(axis=1)[3:, None]",
    "{new} = np.stack([{x}[:, 1] * {y}[:, 0] + k for k in range({x}.shape[1])], axis=1)",
    "{new} = {x} + np.roll({y}, 1, 0) * np.roll({x}, 1, 1) * s[:, None]",
    "apart = {x}[None] - {y}[:9, None]; pull = 1 / (1 + (apart**2).sum(-1));"
    " {new} = (pull[..., None] * apart).sum(axis=0)",
    "apart = {x}[:, None] - {y}[:11]; total += np.sum(apart * apart, axis=2).min(axis=1).sum()",
    "total += np.sum({x} * s[:, None] * w) + ({x} * {y}).sum(axis=1)[2]",
    "{x} *= np.cos({y}.sum(axis=1, keepdims=True))",
    "{x}[:, 0], {x}[:, 1] = {y}[:, 1] * 2, {y}[:, 0] + s",
]


def program(seed):
    rng, names = random.Random(seed), ["a", "b"]
    lines = ["import numpy as np", "def f(a, b, s, w):", "    total = 0.0"]
    for number in range(rng.randint(2, 4)):
        statement, new = rng.choice(STATEMENTS), f"v{number}"
        lines.append("    " + statement.format(new=new, x=names[-1], y=rng.choice(names)))
        names += [new] * ("{new}" in statement)
    lines += [f"    return {names[-1]}, total", "def loss(a, b, s, w):"]
    return "\n".join(
        [*lines, "    v, total = f(a * 1, b * 1, s, w)", "    return (v * v).sum() + total"]
    )


def arguments(seed, layout):
    rng, width = np.random.default_rng(seed), 2 + seed % 3
    rows = 67 if layout == "plain" else 41
    a, b = rng.uniform(-1, 1, (2, rows, width))
    wide = rng.uniform(-1, 1, (rows, 2 * width))
    others = {"plain": b, "same": a, "gaps": wide[:, ::2], "part": wide[:, :width]}
    return a, others[layout], rng.random(rows), rng.random(width)


@pytest.mark.parametrize(
    "seed", [pytest.param(s, marks=[pytest.mark.slow] * (s >= 4)) for s in range(12)]
)
def test_a_program_agrees_with_numpy(seed, tmp_path):
    (path := tmp_path / "vectors.py").write_text(text := program(seed))
    found = runpy.run_path(str(path))
    compiled = letrec.jit(found["f"], target=AVX2 if seed % 4 == 3 else "native")
    for layout in ("plain", "same", "gaps", "part"):
        ours, theirs = arguments(seed, layout), arguments(seed, layout)
        for got, want in zip(
            (*compiled(*ours), *ours), (*found["f"](*theirs), *theirs), strict=True
        ):
            np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-11, err_msg=text)

    args, loss = arguments(seed, "plain"), found["loss"]
    steps = [1e-6 * np.cos(7 * x) for x in args]
    slopes = letrec.jit(letrec.grad(loss, (0, 1, 2, 3)), target="interpret")(*args)
    ahead, behind = (
        loss(*(x + k * dx for x, dx in zip(args, steps, strict=True))) for k in (1, -1)
    )
    assert sum(map(np.vdot, slopes, steps)) == pytest.approx((ahead - behind) / 2, rel=1e-5), text


def test_distances_between_points_are_one_loop():
    def distances(a, b):
        return np.sqrt(((a[:, None] - b) ** 2).sum(axis=-1))

    a, b = np.random.default_rng(0).random((2, 50, 3))
    compiled = letrec.jit(distances)
    for pair in (a, b), (a[:, :2], b[:7, :2]), (a[:, :1], b):
        np.testing.assert_allclose(compiled(*pair), distances(*pair), rtol=1e-14)
    assert "Reduce" not in letrec.jit(distances).ir(a, b, stage="optimize")


@pytest.mark.parametrize("rows", [1, 100])
def test_a_sum_of_negative_zeros_is_positive(rows):
    def signs(a):
        short = np.array([a[0, 0], a[0, 1], a[0, 2]])
        return np.signbit(a.sum(axis=1)).any(), np.signbit(short.sum()), np.signbit(short @ -short)

    a = -np.zeros((rows, 3))
    assert letrec.jit(signs)(a) == signs(a) == (False, False, False)
