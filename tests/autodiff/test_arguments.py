"""What a gradient makes of its arguments: identities, sharing, and what it refuses."""

from dataclasses import dataclass

import numpy as np
import pytest

import letrec


@dataclass
class Link:
    value: float
    next: "Link | None" = None


def test_one_array_as_two_arguments(compiled):
    x = np.array([1.0, 2.0])
    np.testing.assert_array_equal(compiled(letrec.grad(lambda a, b: a @ b))(x, x), x)


def test_each_occurrence_has_its_own_gradient(compiled):
    x = np.array([1.0, 2.0])
    first, second = compiled(letrec.grad(lambda p: np.sum(p[0] + 3 * p[1])))([x, x])
    assert (first.tolist(), second.tolist()) == ([1, 1], [3, 3])


def test_what_has_no_derivative_comes_back_unchanged(compiled):
    def f(p):
        return p["scale"] * p["counts"][1] * p["n"]

    p = {"scale": 2.0, "counts": np.array([4, 5]), "n": 3, "name": "a", "unused": np.ones(2)}
    gradient = compiled(letrec.grad(f))(p)
    assert (gradient["scale"], gradient["n"], gradient["name"]) == (15, 3, "a")
    assert (gradient["counts"].tolist(), gradient["unused"].tolist()) == ([4, 5], [0, 0])


def test_gradient_of_a_read_only_broadcast_is_a_new_array(compiled):
    x = np.broadcast_to(2.0, 3)
    gradient = compiled(letrec.grad(lambda x: x[0] * x[1]))(x)
    gradient += 1
    assert (gradient.tolist(), x.tolist()) == ([3, 3, 1], [2, 2, 2])


def test_aux_is_not_differentiated(compiled):
    def f(x):
        y = x * x
        return np.sum(y), (y, x[0] * 10)

    gradient, (y, z) = compiled(letrec.grad(f, has_aux=True))(np.array([1.0, 2.0]))
    assert (gradient.tolist(), y.tolist(), z) == ([2, 4], [1, 4], 10)


def test_written_argument_that_overlaps_another_is_refused(compiled):
    def f(x, out):
        out += x
        return out @ x

    gradient, data = compiled(letrec.grad(f)), np.ones(4)
    with pytest.raises(ValueError, match="overlaps another"):
        gradient(data[:2], data[1:3])
    assert data.tolist() == [1, 1, 1, 1]
    assert gradient(data[:2], data[2:]).tolist() == [3, 3]


def test_written_object_that_occurs_twice_is_refused(compiled):
    def f(links):
        links[0].value *= 2
        return links[0].value * links[1].value

    gradient, link = compiled(letrec.grad(f)), Link(3.0)
    with pytest.raises(ValueError, match="in two ways"):
        gradient([link, link])
    assert gradient([link, Link(5.0)]) == [Link(10.0), Link(6.0)]


def test_cycle_is_refused(compiled):
    def f(link):
        return link.value if link.next is None else link.value * link.next.value

    gradient, ring = compiled(letrec.grad(f)), Link(1.0, Link(2.0, Link(3.0, Link(4.0))))
    assert gradient(ring) == Link(2.0, Link(1.0, Link(0.0, Link(0.0))))
    ring.next.next.next.next = ring.next
    with pytest.raises(ValueError, match="contains itself"):
        gradient(ring)


def test_strided_buffer_that_is_written_and_reshaped_is_refused(compiled):
    def f(x, out):
        out.reshape(-1)[0] = x
        return out[0, 0] ** 2

    gradient = compiled(letrec.grad(f))
    assert gradient(3.0, np.zeros((2, 2))) == 6
    with pytest.raises(ValueError, match="C-contiguous"):
        gradient(3.0, np.zeros((2, 2)).T)
