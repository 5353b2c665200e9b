"""Every scalar primitive's derivative, to second order, alone and in the body of a kernel."""

import numpy as np
import pytest

from letrec.autodiff import differentiate
from letrec.errors import CompileError
from letrec.interpreter.machine import run
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Graph
from letrec.ir.primitive import Primitive
from letrec.ir.types import FLOAT, NONE, Array, Tuple
from letrec.ir.verifier import verify
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.array import LOAD, SLICE
from letrec.primitives.derivative import GRADIENT
from letrec.primitives.kernel import Reduce, emit_kernel
from letrec.primitives.scalar import ADD, CAST, ELEMENTWISE, SELECT, SPECIAL, TILT, WITH_SLOPE

VECTOR = Array(np.float64, 1)
APART = SELECT, CAST, SPECIAL, TILT, WITH_SLOPE
SMOOTH = [op for op in ELEMENTWISE.values() if op.partials and op not in APART]


def new_function():
    graph = Graph("f")
    graph.result_type = Tuple([FLOAT, NONE])
    return Builder(graph), graph.add_parameter(VECTOR)


def finish(builder, value):
    builder.ret(builder.emit(MAKE_TUPLE, value, constant(None)))
    return builder.graph


def applying(op, in_kernel):
    b, point = new_function()
    one, indices = constant(1), map(constant, range(op.arity))
    if not in_kernel:
        return finish(b, b.emit(op, *(b.emit(LOAD, point, index) for index in indices)))
    views = [b.emit(SLICE, point, index, one, one, attr=0) for index in indices]
    return finish(b, *emit_kernel(b, [one], views, [Reduce(ADD)], lambda *x: [b.emit(op, *x)]))


def partial(function, index):
    b, point = new_function()
    gradients = b.emit(TUPLE_GET, b.emit(GRADIENT, function.constant(), point, attr=(0,)), attr=1)
    graph = finish(b, b.emit(LOAD, b.emit(TUPLE_GET, gradients, attr=0), constant(index)))
    differentiate(graph)
    verify(graph)
    return graph


def check_partials(function, arity, order):
    for index in range(arity):
        derivative, compared = partial(function, index), 0
        for point in np.array([[0.7, 0.3], [0.2, 0.9], [-0.6, 2.0], [1.3, 0.4]]):
            step = 1e-6 * np.eye(2)[index]
            above, below = (run(function, [point + h])[0] for h in (step, -step))
            if np.isfinite(above - below):
                slope = pytest.approx((above - below) / 2e-6, rel=1e-6, abs=1e-8)
                assert run(derivative, [point])[0] == slope
                compared += 1
        assert compared
        if order > 1:
            check_partials(derivative, arity, order - 1)


@pytest.mark.parametrize("in_kernel", [False, True], ids=["scalar", "kernel"])
@pytest.mark.parametrize("op", SMOOTH, ids=repr)
def test_partials(op, in_kernel):
    check_partials(applying(op, in_kernel), op.arity, order=2)


def test_primitive_without_a_rule_is_refused():
    b, point = new_function()
    unknown = Primitive("unknown", lambda node: FLOAT)
    with pytest.raises(CompileError, match="`unknown` has no derivative"):
        partial(finish(b, b.emit(unknown, point)), 0)
