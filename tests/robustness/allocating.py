"""Programs that are hard on memory, for the tests, the debug allocator and Valgrind."""

from dataclasses import dataclass

import numpy as np

import letrec


@dataclass(eq=False)
class Family:
    parent: "Family | None"
    children: list


def through_a_cell(i):
    again = None

    def count(n):
        return i if n == 0 else again(n - 1)

    again = count
    return [count]


def with_a_parent(i):
    root = Family(None, [])
    root.children.append(Family(root, []))
    return root


def inside_itself(i):
    items = [i]
    items.append(items)
    return items


def make_cycles(n, kind):
    """Each cycle is stored, so that it has to be made."""
    seen, cells, roots, lists = 0, through_a_cell(0), [with_a_parent(0)], [inside_itself(0)]
    for i in range(n):
        if kind == 0:
            seen += cells[0](2)
            cells = through_a_cell(i)
        elif kind == 1:
            seen += len(roots[0].children[0].parent.children)
            roots[0] = with_a_parent(i)
        else:
            seen += len(lists[0])
            lists[0] = inside_itself(i)
    return seen


@dataclass(eq=False)
class Vertex:
    label: int
    edges: list


def churn(vertices, steps):
    """Rewires a random graph, of which much is garbage at any time, and reads what is not."""
    state, digest = 1, 0
    for step in range(steps):
        state = state * 48271 % 2147483647
        a, b = vertices[state % len(vertices)], vertices[state // 64 % len(vertices)]
        match state // 4096 % 5:
            case 0:
                vertices[state % len(vertices)] = Vertex(step, [b] if step % 3 else [])
            case 1:
                a.edges = [b, a][: step % 3]
            case 2 if a.edges:
                vertices[state % len(vertices)] = a.edges.pop()
            case _:
                a.edges.append(Vertex(step, [a, b]))
        for _ in range(4):
            a = a.edges[state % len(a.edges)] if a.edges else a
        digest = (digest * 31 + a.label) % 1_000_003
    return digest, vertices


def check_churn():
    def start():
        vertices = [Vertex(-i, []) for i in range(50)]
        vertices[0].edges.append(vertices[0])
        return vertices

    def outline(vertices):
        return [(v.label, [w.label for w in v.edges]) for v in vertices]

    (got, ours), (want, theirs) = (f(start(), 100_000) for f in (letrec.jit(churn), churn))
    assert got == want and outline(ours) == outline(theirs)


def spell(n):
    text, kept = "", []
    for i in range(n):
        text += "0123456789"
        if i % 100 == 0:
            kept.append(f"{i}")
        try:
            raise ValueError(text + "!")
        except ValueError:
            pass
    return len(text), kept


def fresh(x):
    return np.ones(100_000) * x[0]


def call_back(n):
    x, first = np.ones(100_000), None
    for _ in range(n):
        x = letrec.callback(fresh, x + 1, result_like=x)
        first = x if first is None else first
    return x[-1], first[-1]


@letrec.custom_vjp
def trap(h, is_set):
    return h * 1.0


def spring(is_set, cotangent):
    if is_set:
        raise ArithmeticError("in reverse")
    return cotangent, None


trap.defvjp(lambda h, is_set: (h * 1.0, is_set), spring)


def fragile(w, link, fails_at):
    """Fails at a step of the forward sweep, or for a negative number of the reverse."""
    h, tape = w, []
    while link is not None:
        tape.append(h)
        h = trap(np.tanh(h * link.value), len(tape) == -fails_at)
        if len(tape) == fails_at:
            raise ArithmeticError(f"at {len(tape)}")
        link = link.next
    return h.sum()
