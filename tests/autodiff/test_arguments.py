"""What a gradient makes of its arguments: identities, sharing, and what it refuses."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest

import letrec
from letrec import grad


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
    gradient = compiled(letrec.grad(f, allow_int=True))(p)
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


@dataclass(eq=False)
class Vertex:
    total: float = 0.0
    parent: "Vertex | None" = None
    neighbours: "list[Vertex]" = field(default_factory=list)


def test_shared_and_cyclic_data_may_be_written(compiled):
    def f(x, vertices, root):
        for vertex in vertices:
            vertex.total += x
            for other in vertex.neighbours:
                other.total += math.sin(vertex.total)
        return root.total * vertices[-1].parent.total

    def ring(n=40):
        vertices = [Vertex(0.1 * i) for i in range(n)]
        for i, vertex in enumerate(vertices):
            vertex.parent, vertex.neighbours = vertices[i // 2], [vertices[i - 1], vertices[i // 3]]
        return vertices, vertices[0]

    found, expected = ring(), ring()
    value, slope = compiled(letrec.value_and_grad(f))(0.3, *found)
    assert value == pytest.approx(f(0.3, *expected))
    assert slope == pytest.approx((f(0.3 + 1e-6, *ring()) - f(0.3 - 1e-6, *ring())) / 2e-6)
    assert [v.total for v in found[0]] == pytest.approx([v.total for v in expected[0]])


@dataclass(frozen=True)
class Fork:
    weight: float
    left: "Fork | None"
    right: "Fork | None"


def doubling(depth):
    tree = None
    for _ in range(depth):
        tree = Fork(2.0, tree, tree)
    return tree


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_exponential_unfolding_is_refused(mode):
    def f(tree):
        return 1.0 if tree is None else tree.weight * f(tree.left)

    def derivative(tree):
        return grad(f)(tree).weight if mode == "reverse" else letrec.jvp(f, (tree,), (tree,))[1]

    assert derivative(doubling(13)) == (2**12 if mode == "reverse" else 13 * 2**13)
    with pytest.raises(ValueError, match="exponentially"):
        derivative(doubling(60))


def test_gradient_shares_no_array_or_list_with_its_argument(interpreted):
    p = {"scale": 2.0, "counts": np.array([4, 5]), "order": [1, 0], "blocks": [np.arange(2)]}
    slope = grad(lambda p: p["scale"] * p["counts"][p["order"][0]], allow_int=True)
    gradient = interpreted(slope)(p)
    gradient["counts"][:] = gradient["blocks"][0][:] = 0
    gradient["order"].clear()
    assert (p["counts"].tolist(), p["order"], p["blocks"][0].tolist()) == ([4, 5], [1, 0], [0, 1])


def test_function_that_always_raises_leaves_the_argument_alone(interpreted):
    def f(x):
        x[0] = 5.0
        raise KeyError("no")

    x = np.ones(2)
    for call in (grad(interpreted(f)), lambda x: letrec.jvp(interpreted(f), (x,), (x,))):
        with pytest.raises(KeyError):
            call(x)
    assert x.tolist() == [1, 1]
