"""Whole programs: values against CPython, gradients against central differences."""

import dataclasses
from functools import cache

import numpy as np
import pytest
from support import parts
from workloads.programs import (
    adaptive_ode,
    adaptive_quad,
    binary_trees,
    closures,
    expr_fit,
    mlp,
    ray_trace,
    soft_dtw,
    tree_lstm,
    tree_rnn,
)
from workloads.programs.trees import Leaf, Node

import letrec

SINGLE_PRECISION = [tree_lstm, tree_rnn, mlp]
DIFFERENTIABLE = [*SINGLE_PRECISION, adaptive_ode, adaptive_quad, soft_dtw, expr_fit, ray_trace]
INTEGER = [binary_trees, closures]

# The larger size has products that are cut into chunks.
SIZES = {"interpret": [1], "native": [1, 7]}


def each(programs):
    return pytest.mark.parametrize("program", programs, ids=lambda p: p.__name__.split(".")[-1])


@cache
def compiled(program, target, dtype):
    """Shared among the tests to save compilations, so each serves one dtype."""
    function = program.run if program in INTEGER else letrec.value_and_grad(program.loss)
    return letrec.jit(function, target=target)


def leaves(value, path=()):
    """The floats and float arrays in a value, by path."""
    if (children := parts(value)) is None:
        return {path: value} if np.asarray(value).dtype.kind == "f" else {}
    return {p: x for key, child in children.items() for p, x in leaves(child, (*path, key)).items()}


def replaced(value, path, leaf):
    if not path:
        return leaf
    children = parts(value)
    children[path[0]] = replaced(children[path[0]], path[1:], leaf)
    if dataclasses.is_dataclass(value):
        return type(value)(**children)
    return type(value)(children.values())


def widened(args):
    for path, leaf in leaves(args).items():
        if isinstance(leaf, np.ndarray):
            args = replaced(args, path, leaf.astype(np.float64))
    return args


def layout(value):
    if (children := parts(value)) is None:
        return np.shape(value), np.asarray(value).dtype
    return type(value), {key: layout(child) for key, child in children.items()}


def central_difference(loss, args, path, direction, step=1e-6):
    params, *data = args
    leaf = leaves(params)[path]
    up, down = (loss(replaced(params, path, leaf + h * direction), *data) for h in (step, -step))
    return (up - down) / (2 * step)


@each(DIFFERENTIABLE)
def test_value_matches_cpython_and_gradient_matches_central_differences(program, target):
    rng = np.random.default_rng(0)
    for size in SIZES[target]:
        args = widened(program.inputs(0, size))
        value, gradient = compiled(program, target, np.float64)(*args)
        assert value == pytest.approx(program.loss(*args), rel=1e-10)
        assert layout(gradient) == layout(args[0])
        for path, leaf in leaves(gradient).items():
            direction = rng.standard_normal(np.shape(leaf))
            slope = central_difference(program.loss, args, path, direction)
            # The first term allows for truncation, and the second for rounding in the two losses.
            allowed = 1e-6 * np.linalg.norm(leaf) + 1e-8 * abs(value)
            assert np.vdot(leaf, direction) == pytest.approx(slope, abs=allowed), (size, path)


@each(SINGLE_PRECISION)
def test_float32_matches_float64(program, target):
    for size in SIZES[target]:
        args = program.inputs(0, size)
        value, gradient = compiled(program, target, np.float32)(*args)
        _, precise = compiled(program, target, np.float64)(*widened(args))
        expected = program.loss(*args)
        assert type(value) is type(expected) is np.float32
        assert value == pytest.approx(expected, rel=1e-5)
        assert layout(gradient) == layout(args[0])
        for path, leaf in leaves(precise).items():
            assert np.linalg.norm(leaves(gradient)[path] - leaf) < 1e-5 * np.linalg.norm(leaf), path


@each(INTEGER)
def test_integer_result_matches_cpython(program, target):
    for size in SIZES[target]:
        args = program.inputs(0, size)
        result = compiled(program, target, int)(*args)
        assert type(result) is int
        assert result == program.run(*args)


@each(DIFFERENTIABLE + INTEGER)
def test_other_shapes_and_sizes_never_recompile(program):
    dtype = int if program in INTEGER else np.float32 if program in SINGLE_PRECISION else np.float64
    function = compiled(program, "native", dtype)
    function(*program.inputs(0, 1))
    for size in range(1, 7):
        args = program.inputs(size, size)
        if program in INTEGER:
            assert function(*args) == program.run(*args)
        else:
            assert function(*args)[0] == pytest.approx(program.loss(*args), rel=1e-5)
    assert len(function.specializations) == 1


def test_code_compiled_for_a_lone_leaf_serves_the_deepest_trees():
    function = letrec.value_and_grad(tree_rnn.loss)
    params, _ = tree_rnn.inputs(0, 1)
    leaf = leaning_left = leaning_right = Leaf(0, 1)
    function(params, [leaf])
    for i in range(500):
        leaning_left = Node(i % 5, leaning_left, Leaf(2, i % 10))
        leaning_right = Node(i % 5, Leaf(2, i % 10), leaning_right)
    for trees in [leaning_left], [leaning_right], [leaf, leaning_left, leaning_right]:
        assert function(params, trees)[0] == pytest.approx(tree_rnn.loss(params, trees), rel=1e-5)
    assert len(function.specializations) == 1
