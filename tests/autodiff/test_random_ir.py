"""Derivatives of random IR, against central differences."""

import numpy as np
import pytest
from autodiff.random_ir import SIZE, VECTOR, Generator

from letrec import pipeline
from letrec.autodiff import differentiate
from letrec.autodiff.single_exit import single_exit
from letrec.host.entry import Entry
from letrec.interpreter.machine import run
from letrec.ir.builder import Builder, constant
from letrec.ir.control import BLOCK
from letrec.ir.nodes import Graph
from letrec.ir.printer import show
from letrec.ir.types import FLOAT, NONE, Tuple
from letrec.ir.verifier import verify
from letrec.native import compile_entry
from letrec.primitives import scalar
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.array import (
    LOAD,
    STORE,
    ZEROS,
)
from letrec.primitives.derivative import GRADIENT, JVP

WEIGHTS = np.array([0.7, -0.4, 0.5])


def directional_derivative(function):
    """`function`'s signature again, giving its gradient's product with `WEIGHTS`."""
    graph = Graph(f"d_{function.name}")
    graph.result_type = function.result_type
    b = Builder(graph)
    args = [graph.add_parameter(VECTOR), graph.add_parameter(VECTOR)]
    both = b.emit(GRADIENT, function.constant(), *args, attr=(0,))
    gradient = b.emit(TUPLE_GET, b.emit(TUPLE_GET, both, attr=1), attr=0)
    total = constant(0.0)
    for index, weight in enumerate(WEIGHTS.tolist()):
        term = b.emit(scalar.MULTIPLY, constant(weight), b.emit(LOAD, gradient, constant(index)))
        total = b.emit(scalar.ADD, total, term)
    b.ret(b.emit(MAKE_TUPLE, total, constant(None)))
    return graph


def forward_derivative(function):
    """The same as `directional_derivative`, by forward mode."""
    leaves, graph = Graph("leaves"), Graph(f"t_{function.name}")
    leaves.result_type, graph.result_type = Tuple([Tuple([FLOAT]), NONE]), function.result_type
    b = Builder(leaves)
    result = b.call(function, leaves.add_parameter(VECTOR), leaves.add_parameter(VECTOR))
    b.ret(b.emit(MAKE_TUPLE, b.emit(MAKE_TUPLE, b.emit(TUPLE_GET, result, attr=0)), constant(None)))
    b = Builder(graph)
    args = [graph.add_parameter(VECTOR), graph.add_parameter(VECTOR)]
    tangent = b.emit(ZEROS, constant(SIZE), type=VECTOR)
    for index, weight in enumerate(WEIGHTS.tolist()):
        b.apply(STORE, tangent, index, weight)
    both = b.emit(JVP, leaves.constant(), *args, tangent, attr=(0,))
    slope = b.emit(TUPLE_GET, b.emit(TUPLE_GET, both, attr=1), attr=0)
    b.ret(b.emit(MAKE_TUPLE, slope, constant(None)))
    return graph


MODES = pytest.mark.parametrize("mode", [directional_derivative, forward_derivative])


def evaluate(function, point):
    """The value, and what is left in the argument that is not differentiated."""
    fixed = np.array([0.23, -0.61, 0.87])
    return run(function, [point, fixed])[0], fixed


def check_derivative(mode, function, with_checkpoints=None):
    derivative = mode(with_checkpoints or function)
    before = show(function)
    differentiate(derivative)
    verify(derivative)
    assert show(function) == before

    start, step = np.array([0.31, 0.77, -0.52]), 1e-6
    point = start.copy()
    found, fixed = evaluate(derivative, point)
    above, below = (evaluate(function, start + h * WEIGHTS)[0] for h in (step, -step))
    assert found == pytest.approx((above - below) / (2 * step), rel=1e-5, abs=1e-7)
    np.testing.assert_array_equal(point, start)
    np.testing.assert_array_equal(fixed, evaluate(function, start.copy())[1])
    return derivative


@MODES
@pytest.mark.parametrize("seed", range(50))
def test_first_derivative(mode, seed):
    check_derivative(mode, Generator(seed).main())


@pytest.mark.parametrize("seed", range(60, 100))
def test_second_derivative(seed):
    modes = [directional_derivative, forward_derivative]
    check_derivative(
        modes[seed % 2], check_derivative(modes[seed // 2 % 2], Generator(seed).main())
    )


@pytest.mark.parametrize("seed", range(262, 282))
def test_checkpoints(seed):
    programs = (Generator(seed, checkpoints).main() for checkpoints in (False, True))
    derivative = check_derivative(directional_derivative, *programs)
    if seed in (264, 265, 280):
        check_derivative(forward_derivative if seed % 2 else directional_derivative, derivative)


@MODES
@pytest.mark.parametrize("seed", range(80, 86))
def test_optimised_native_code_agrees(mode, seed):
    plain, optimised = (mode(Generator(seed).main()) for _ in range(2))
    differentiate(plain)
    pipeline.run(pipeline.typed_passes(), optimised)
    point, fixed = np.array([0.31, 0.77, -0.52]), np.array([0.23, -0.61, 0.87])
    expected, expected_fixed = evaluate(plain, point)
    assert compile_entry(Entry(optimised))(point, fixed)[0] == pytest.approx(expected)
    np.testing.assert_allclose(fixed, expected_fixed)


def test_single_exit_form_doubles_no_code():
    for seed in range(40):
        function = Generator(seed)
        function.main()
        for original in function.functions:
            copy = single_exit(original)
            verify(copy)
            assert not any(node.op is BLOCK for node in copy.walk())
            sizes = [sum(n.op is scalar.TANH for n in graph.walk()) for graph in (copy, original)]
            assert sizes[0] <= sizes[1]
