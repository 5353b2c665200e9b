"""Arrays of a few elements become scalars, and must still behave as arrays."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
from support import Programs, agrees

import letrec

V, W = np.array([0.5, -1.0, 2.0]), np.array([1.5, 0.25, -0.75])
ROWS = np.arange(12.0).reshape(4, 3) / 7
programs = Programs()


@dataclass
class Ray:
    origin: np.ndarray
    direction: np.ndarray


def bounce(origin, direction, depth):
    if depth == 0:
        return origin
    normal = np.cross(origin, direction) / np.linalg.norm(direction)
    return 0.5 * bounce(origin + direction, direction - (direction @ origin) * normal, depth - 1)


def hit(origin, direction, depth):
    """A pair of vectors, or None."""
    if origin @ direction > 40 or depth > 5:
        return None
    return hit(origin + direction, direction * 1.5, depth + 1) or (origin * 2, direction[::-1] + 1)


@programs((V, W, 3), (V, W, 0))
def through_recursion(v, w, depth):
    return bounce(v, w, depth).sum()


@programs((V, W), (V * 100, V))
def through_unions_and_tuples(v, w):
    found = hit(v + 0, w, 0)
    return 0.0 if found is None else found[0] @ found[1]


@programs((ROWS,), (ROWS[::-1, ::-1],), (ROWS[:, :1],))
def accumulated_in_place(rows):
    total = np.zeros(3)
    for i, row in enumerate(rows):
        total += row * row
        total[i % 3] -= 1
        if i % 2:
            total[:2] = total[1:]
    return total[0] + 2 * total[1] + 3 * total[len(rows) % 3]


@programs((V, 4))
def small_matrices(v, n):
    m = np.eye(3)
    for _ in range(n):
        m = np.outer(v, v) @ m.T / 4 + m.sum(axis=0)
        v = m @ v / np.trace(m)
    return m.reshape(9)[5] + v.max() + np.abs(m).min(axis=1)[0]


@programs((V, 0), (V, 2))
def the_same_array_comes_back(v, n):
    y = v
    for _ in range(n):
        y = y * 2
    return y, y, v


@programs((V, 0), (V, 1), (V, 3))
def a_write_is_seen_through_a_variable(v, n):
    y = other = v + 1
    for i in range(n):
        y, other = (other, y * 2) if i % 2 else (v, other)
        v[0] += 1
        other[1] += 1
    return y[0] + 10 * y[1] + 100 * other[1]


@programs((V, W, 3))
def kept_in_objects(v, w, n):
    rays = [Ray(v, w)]
    for _ in range(n):
        step = rays[-1].direction * 0.5
        rays.append(Ray(rays[-1].origin + step, step))
        rays[0].origin[0] += 1
    return rays


@programs((V, np.ones(2)), (V, np.ones(1)), (V, W))
def shapes_are_still_checked(v, w):
    for _ in range(12):
        v = v + w
    return v


@programs((np.array([200, 100], np.uint8),), (V.astype(np.float32),))
def other_dtypes(v):
    for _ in range(12):
        v = v + v[::-1]
    return v.sum(), (v > 3).any(), v.max()


@programs((V,))
def flags_of_python_and_numpy_meet(v):
    seen = False
    for _ in range(12):
        v = v * (0.5 if seen else 2)
        seen = seen or v.sum() > 20
    return v


def through_copies(a, b, depth):
    if depth:
        return through_copies(a, b, depth - 1) + through_copies(b, a, depth - 1)
    first, second = copy.deepcopy((a, b))
    first[0] = 7
    return second[0]


@programs((V,))
def a_deep_copy_shares_what_was_shared(v):
    a = 2 * np.array([v[0], v[1]])
    return through_copies(a, a, 1), through_copies(a, a + 0, 1)


@pytest.mark.parametrize(("function", "calls"), programs)
def test_short_arrays_agree_with_numpy(function, calls, target):
    agrees(function, target, *calls)


def test_short_arrays_in_a_ring_of_objects():
    class Link:
        def __init__(self, v):
            self.v, self.next = v, self

    def circle(link, steps):
        total = link.v
        for _ in range(steps):
            link = link.next
            total = total + link.v
        return total

    np.testing.assert_allclose(letrec.jit(circle, target="interpret")(Link(V), 4), 5 * V)


def orbit(state, steps):
    def rates(y):
        return np.array([y[1], -np.sin(y[0])])

    for _ in range(steps):
        state = state + 0.1 * rates(state + 0.05 * rates(state))
    return state @ state


def test_a_loop_over_short_vectors_and_its_gradient_allocate_no_array():
    text = letrec.grad(orbit).ir(np.array([1.0, 0.5]), 10)
    assert "kernel" not in text
    assert text.count("array.zeros") == 1  # the gradient itself


def test_gradients_are_those_of_finite_differences(target):
    def loss(v, w):
        return through_recursion(v, w, 3) + through_unions_and_tuples(v, w) + small_matrices(v, 2)

    got = letrec.jit(letrec.grad(loss), target=target)(V, W)
    want = [(loss(V + step, W) - loss(V - step, W)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(got, want, rtol=1e-6)


def test_three_that_tie_share_the_gradient_evenly():
    def largest(x):
        return np.max(np.array([x[0], x[1], x[2]]))

    got = letrec.jit(letrec.grad(largest), target="interpret")(np.ones(3))
    np.testing.assert_allclose(got, np.full(3, 1 / 3))


def test_other_shapes_are_served_too_and_count_as_one_specialization(target):
    def walk(rays, steps):
        total = 0.0
        for ray in rays:
            for _ in range(steps):
                total += np.sum((ray.origin + ray.direction) ** 2)
        return total

    def rays(*sizes):
        return [Ray(np.arange(1.0, n + 1), np.ones(n)) for n in sizes], 2

    calls = [rays(*sizes) for sizes in [(3, 3), (3, 2), (2, 2), (4,), (5,), (50,), (3, 3), ()]]
    assert len(agrees(walk, target, *calls[:-1]).specializations) == 1
