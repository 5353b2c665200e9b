"""What each primitive declares, held against what it does. Defining one puts it under test."""

import importlib
import pkgutil
from collections import defaultdict

import numpy as np
import pytest
from toolkit import reference

import letrec
from letrec.autodiff import forward
from letrec.autodiff.reverse import rules as reverse
from letrec.ir import Array, Constant, Primitive, Role, Scalar
from letrec.native import compiler, lowering  # noqa: F401  (the first registers rules)
from letrec.primitives.scalar import Elementwise
from letrec.primitives.sharing import IS_INTERRUPTED, TAKE_INTERRUPT, TURN
from letrec.primitives.values import HeapValue

MODULES = pkgutil.iter_modules(letrec.primitives.__path__, "letrec.primitives.")
FOUND = (
    value for module in MODULES for value in vars(importlib.import_module(module.name)).values()
)
RUNNABLE = list(dict.fromkeys(op for op in FOUND if isinstance(op, Primitive) and op.meaning))
DECLARED = [op for op in RUNNABLE if op.roles and not isinstance(op, Elementwise)]
DECLARED = [op for op in DECLARED if op not in (TURN, IS_INTERRUPTED, TAKE_INTERRUPT)]
"""Those three have no operands to declare anything of."""


class Box:
    def __init__(self, value):
        self.value, self.other = value, None


def on_arrays(m, v, z):
    w = np.zeros((12, 12))
    w[1:, ::2] += m[:-1, ::2]
    w[0, 0] = v[3]
    m[2] = m[::-1][3]
    wide = np.broadcast_to(v, m.shape) + np.ascontiguousarray(m.T)
    return np.sum(w @ wide + m.reshape(-1)[:12] * v[:, None]) + np.fft.fft(z).real.sum() + len(m)


def on_layouts(m, shape):
    m[0] = m[1] * 2
    numbers = list(range(len(m)))[1:]
    numbers.insert(0, 1)
    return m.reshape(shape), m * 2, m[0] is m[0], numbers


def on_objects(boxes, x):
    items = [x] * len(boxes)
    for index, box in enumerate(boxes):
        items.append(box.value * x)
        box.other = Box(items.pop()) if index else None
        items[index] = 0.0 if box.other is None or box.other is box else box.other.value
    return sum(items) + len(set(boxes)) + depth(len(items))


def depth(n):
    return 0 if n == 0 else n + depth(n - 1)


def on_rows(w, rows):
    return sum(np.tanh(w @ np.tanh(w @ row)).sum() for row in rows)


def on_lanes(xs, y):
    out = np.zeros(len(xs))
    for i, x in enumerate(xs):
        out[i] = np.sin(x * y) * i if x > 0 else np.exp(x)
    return out.sum()


def on_shared(box, options):
    letrec.callback(len, options, result_like=0)
    return "stop" in options or box.other is None


def run_programs():
    rng = np.random.default_rng(0)
    m, v = rng.normal(size=(12, 12)), rng.normal(size=12)
    calls = [
        (letrec.grad(on_lanes, (0, 1)), m.ravel(), 2.0),
        (letrec.sparse_jacobian(np.sin), v),
        (on_layouts, m.T, (6, 24)),
        (on_shared, Box(1.0), {"steps": 1}),
        (lambda table: table[1], {1: 2.0}),
        (letrec.value_and_grad(on_arrays, (0, 1)), m, v, v * 1j),
        (letrec.grad(on_objects, 1), [Box(1.0), Box(2.0)], 3.0),
        (letrec.grad(on_rows), rng.normal(size=(40, 40)), list(rng.normal(size=(30, 40)))),
    ]
    for function, *args in calls:
        letrec.jit(function, target="interpret")(*args)


def contents(value):
    if isinstance(value, HeapValue):
        items = value.contents
        return [id(item) for item in (items.values() if isinstance(items, dict) else items)]
    return value.tobytes() if isinstance(value, np.ndarray) else None


def overlap(a, b):
    return a is b or (type(a) is type(b) is np.ndarray and np.may_share_memory(a, b))


def faults(node, operands, meaning):
    """Runs a node, and gives its value and what it did against its declaration."""
    roles, before = node.op.roles.of(node), list(map(contents, operands))
    value, found = meaning(node, *operands), []
    made = dict(zip(node.results, value, strict=True)) if node.results else {node: value}
    arrays = {result: array for result, array in made.items() if isinstance(array, np.ndarray)}
    written = [it for it, role in zip(operands, roles, strict=True) if Role.WRITTEN in role]
    for arg, role, operand, old in zip(node.args, roles, operands, before, strict=True):
        if contents(operand) != old and not any(overlap(operand, it) for it in written):
            found.append(f"writes {arg}")
        if role & (Role.INDEX | Role.EXTENT) and arg.type.dtype != np.int64:
            found.append(f"{arg} is no integer")
        for array in arrays.values() if isinstance(operand, np.ndarray) else ():
            if array.size and overlap(array, operand) != (Role.VIEWED in role):
                found.append(f"is wrong about viewing {arg}")
    given = dict(zip(node.args, operands, strict=True))
    for result, array in arrays.items() if node.op.extent else ():
        for axis, extent in enumerate(array.shape):
            rule = node.op.extent(node, result, axis)
            if isinstance(rule, tuple):
                rule = Constant(given[rule[0]].shape[rule[1]], None)
            if given.get(rule, getattr(rule, "value", None)) != extent:
                found.append(f"has the wrong extent on axis {axis}")
    return value, found


@pytest.fixture(scope="module")
def runs():
    """For each primitive, its nodes that ran, with their faults."""
    seen, meanings = defaultdict(dict), {op: op.meaning for op in DECLARED}

    def watched(node, *operands):
        value, found = faults(node, operands, meanings[node.op])
        seen[node.op].setdefault(node, []).extend(found)
        return value

    try:
        for op in DECLARED:
            object.__setattr__(op, "meaning", watched)
        run_programs()
    finally:
        for op, meaning in meanings.items():
            object.__setattr__(op, "meaning", meaning)
    return seen


def holds_floats(value):
    return isinstance(value.type, Array | Scalar) and value.type.is_float


@pytest.mark.parametrize("op", DECLARED, ids=repr)
def test_it_does_what_it_declares_and_has_derivatives_if_floats_pass(op, runs):
    assert runs[op], "add a program above that uses it"
    assert [fault for found in runs[op].values() for fault in found] == []
    for node in runs[op]:
        outputs = [node, *node.results, *node.operands(Role.WRITTEN)]
        if any(map(holds_floats, node.args)) and any(map(holds_floats, outputs)):
            assert op in forward.RULES and op in reverse.RULES


def test_whatever_the_interpreter_runs_has_machine_code():
    assert [op for op in RUNNABLE if not lowering.rule_for(op)] == []


def test_the_reference_is_current_and_has_every_primitive():
    text = reference.PAGE.read_text(encoding="utf-8")
    assert text == reference.page(), "run `python tests/toolkit/reference.py`"
    assert [op for op in RUNNABLE if f"`{op.name}`" not in text] == []
