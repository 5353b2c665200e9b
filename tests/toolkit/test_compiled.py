"""What the analyses and the simplifier make of Python programs."""

from dataclasses import dataclass

import numpy as np
import pytest

import letrec


@dataclass(frozen=True)
class Chain:
    weight: object
    rest: "Chain | None"


def total(chain):
    return 0.0 if chain is None else chain.weight + total(chain.rest)


def scaled(scale, chain):
    return scale * total(chain)


@pytest.mark.parametrize(("weight", "shadowed"), [(2, False), (2.0, True)])
def test_only_a_structure_that_holds_floats_gets_a_shadow(weight, shadowed):
    gradient = letrec.grad(scaled, argnums=(0, 1), allow_int=True)
    text = gradient.ir(1.5, Chain(weight, Chain(weight, None)))
    assert ("record.new" in text) == shadowed
    assert ("record.set" in text) == shadowed


def gate(v):
    x, u = np.split(v, 2)
    return 1 / (1 + np.exp(-x)) * np.tanh(u)


def test_a_gate_is_one_loop_over_two_views():
    v, compiled = np.linspace(-1, 1, 6), letrec.jit(gate, target="interpret")
    text = compiled.ir(v)
    assert text.count("kernel") == 1
    assert not any(word in text for word in ("list", "loop", "call"))
    np.testing.assert_array_equal(compiled(v), gate(v))


def neighbours(v):
    result = 0.0
    for i in range(1, len(v)):
        result += v[i] * v[i - 1]
    return result


def test_a_counter_is_not_tested_for_being_negative():
    v, compiled = np.arange(4.0), letrec.jit(neighbours, target="interpret")
    assert "select" not in compiled.ir(v)
    assert compiled(v) == neighbours(v)


def parse(n):
    try:
        if n < 0:
            raise KeyError(n)
        return n
    except IndexError:
        return 0
    except KeyError:
        return -1


def test_a_handler_for_a_known_exception_is_chosen_at_compile_time():
    compiled = letrec.jit(parse, target="interpret")
    assert "exception" in compiled.ir(1, stage="infer")
    assert "exception" not in compiled.ir(1)
    assert [compiled(n) for n in (-3, 4)] == [parse(n) for n in (-3, 4)]


@dataclass
class Link:
    rest: "Link | None"


def tie(close):
    first = Link(None)
    last = Link(first)
    first.rest = last if close else None
    return last


def stack(n):
    top = None
    for _ in range(n):
        top = Link(top)
    return top


@pytest.mark.parametrize(("function", "collects"), [(tie, True), (stack, False)])
def test_only_a_program_with_a_cyclic_type_collects_cycles(function, collects):
    compiled = letrec.jit(function)
    assert compiled(3).rest.rest is not None
    assert ("new_tracked" in compiled.ir(3, stage="llvm")) == collects
