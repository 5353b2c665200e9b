"""Time what it costs to enter and leave compiled code.

    python benchmarks/boundary.py

Each time is the best of several rounds, beside the same call in CPython.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from timeit import Timer
from typing import Any, NamedTuple

import harness  # before NumPy
import numpy as np

import letrec

ROUNDS, BURST_SECONDS, DEPTH = 15, 0.01, 11
NODES = 2 ** (DEPTH + 1) - 1


@dataclass(frozen=True)
class Node:
    value: float
    left: "Node | None"
    right: "Node | None"


@dataclass(frozen=True, slots=True)
class SlottedNode:
    value: float
    left: "SlottedNode | None"
    right: "SlottedNode | None"


class TupleNode(NamedTuple):
    value: float
    left: "TupleNode | None"
    right: "TupleNode | None"


class PlainNode:
    def __init__(self, value: float, left: Any, right: Any) -> None:
        self.value, self.left, self.right = value, left, right


def build(cls: Any, depth: int) -> Any:
    return cls(1.0, build(cls, depth - 1), build(cls, depth - 1)) if depth >= 0 else None


def grow(depth: int) -> Any:
    return Node(1.0, grow(depth - 1), grow(depth - 1)) if depth >= 0 else None


def total(tree: Any) -> float:
    return 0.0 if tree is None else tree.value + total(tree.left) + total(tree.right)


def multiply(x: Any, y: Any) -> Any:
    return x * y


def first(x: Any) -> Any:
    return x[0]


def nanoseconds(function: Callable[..., Any], args: tuple[Any, ...]) -> float:
    """Unlike the harness, `Timer` puts nothing around the call, which at 100 ns would show."""
    names = {f"a{index}": arg for index, arg in enumerate(args)}
    statement = f"f({', '.join(names)})"
    timer = Timer(statement, globals={"f": function, **names})
    count = 1
    while timer.timeit(count) < BURST_SECONDS:
        count *= 2
    return 1e9 * min(timer.repeat(ROUNDS, count)) / count


def row(name: str, function: Any, *args: Any, per: int = 1, put: bool = False) -> list[str]:
    compiled, given = letrec.jit(function), tuple(map(letrec.put, args)) if put else args
    if not np.array_equal(compiled(*given), function(*args)):
        sys.exit(f"{name}: letrec and CPython disagree")
    ours, theirs = nanoseconds(compiled, given) / per, nanoseconds(function, args) / per
    return [name, f"{ours:.0f}", f"{theirs:.0f}"]


def rows() -> Iterator[list[str]]:
    yield row("Two floats in, one out", multiply, 2.0, 3.0)
    yield row("An array in, an element out", first, np.ones(8))
    yield row("Two arrays of 8 in, one out", multiply, np.ones(8), np.ones(8))
    classes = {
        "dataclasses": Node,
        "dataclasses with slots": SlottedNode,
        "named tuples": TupleNode,
        "plain objects": PlainNode,
    }
    for name, cls in classes.items():
        yield row(f"Summing a tree of {name}, per node", total, build(cls, DEPTH), per=NODES)
    yield row("The same from `put`, per node", total, build(Node, DEPTH), per=NODES, put=True)
    yield row("A list from `put` in, an item out", first, [1.0] * NODES, put=True)
    yield row("Building a tree and returning it, per node", grow, DEPTH, per=NODES)


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    head = ["Call", "letrec, ns", "CPython, ns"]
    harness.publish({"boundary": harness.table(head, rows())}, options.write)


if __name__ == "__main__":
    main()
