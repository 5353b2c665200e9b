"""A base case that is done in its caller gives what the call would have."""

from dataclasses import dataclass

import pytest

import letrec


@dataclass(frozen=True)
class Node:
    left: "Node | None"
    right: "Node | None"


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def in_the_other_arm(n):
    if n >= 2:
        return in_the_other_arm(n - 1) ^ in_the_other_arm(n - 2) ^ n
    return 7


def build(n):
    return Node(None, None) if n < 2 else Node(build(n - 1), build(n - 2))


def mirror(tree):
    return None if tree is None else Node(mirror(tree.right), mirror(tree.left))


def mirrored(n):
    return mirror(build(n))


def wide(x):
    if x < 2:
        return x, -x, x * x, 1.0
    (a, b, c, _), (_, d, e, f) = wide(x - 1), wide(x - 2)
    return a + d, b - e, c, f + 1


def logged(n, log):
    if n < 2:
        log.append(n)
        return
    logged(n - 1, log)
    logged(n - 2, log)
    log.append(n)


def visits(n):
    log = []
    logged(n, log)
    return log


@pytest.mark.parametrize("function", [fib, in_the_other_arm, build, mirrored, wide, visits])
def test_it_agrees_with_cpython(function):
    compiled, sizes = letrec.jit(function), [*map(float if function is wide else int, range(9))]
    assert list(map(compiled, sizes)) == list(map(function, sizes))
    before, after = (compiled.ir(sizes[0], stage=stage) for stage in ("optimize", "recursion"))
    assert after.count("def @") > before.count("def @") or after.count("if(") > before.count("if(")


def test_it_may_raise():
    def split(n, k):
        return 10 // (n - k) if n < 2 else split(n - 1, k) ^ split(n - 2, k)

    compiled = letrec.jit(split)
    for n in range(1, 7):
        assert compiled(n, 5) == split(n, 5)
        with pytest.raises(ZeroDivisionError):
            compiled(n, 1)
