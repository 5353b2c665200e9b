"""Building small typed programs by hand."""

import platform

import numpy as np

from letrec.host.entry import Entry
from letrec.host.sharing import Sharing
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Graph
from letrec.ir.types import NONE, Array
from letrec.ir.verifier import verify
from letrec.native import Target, compile_entry
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import EXTENT
from letrec.primitives.kernel import Fresh, emit_kernel

AVX2 = Target("haswell" if platform.machine() == "x86_64" else "host")
"""Cut down to what the host has."""


def declare(name, types, result):
    """A function without a body, and a builder for it."""
    graph = Graph(name)
    graph.result_type = result
    return graph, Builder(graph), [graph.add_parameter(type_) for type_ in types]


def function(types, body):
    """The function whose result `body(builder, *parameters)` gives. A list becomes a tuple."""
    graph, b, parameters = declare("main", types, NONE)
    result = body(b, *parameters)
    if isinstance(result, list):
        result = b.emit(MAKE_TUPLE, *result)
    if not graph.terminator:
        result = result or constant(None)
        graph.result_type = result.type
        b.ret(result)
    return graph


def native(graph, written=(), target=None):
    verify(graph)
    return compile_entry(Entry(graph, Sharing(frozenset(written), bool(written))), target)


def program(types, body, written=(), target=None):
    return native(function(types, body), written, target)


def mapped(types, body, target=None):
    """A program that maps `body(builder, *elements)` over vectors."""

    def build(b, *arrays):
        extent = b.emit(EXTENT, arrays[0], attr=0)
        count = len(body(Builder(Graph()), *(constant(0, x.type.element) for x in arrays)))
        return emit_kernel(b, [extent], arrays, [Fresh()] * count, lambda *xs: body(b, *xs))

    return program([Array(dtype, 1) for dtype in types], build, target=target)


def identity(type_):
    return program([type_], lambda b, x: x)


def layout(rng, shape, may_broadcast=True):
    """A function that makes the same view, with random strides, of any copy of a buffer."""
    shape = [1 if may_broadcast and rng.random() < 0.25 else extent for extent in shape]
    if rng.random() < 0.6:
        return lambda buffer: buffer[: np.prod(shape, dtype=int)].reshape(shape)
    steps, order = rng.choice([1, 1, 2, -1], len(shape)), rng.permutation(len(shape))
    whole = [shape[axis] * abs(steps[axis]) for axis in order]
    index = tuple(slice(None, None, step) for step in steps)
    return lambda buffer: buffer[: np.prod(whole)].reshape(whole).transpose(order.argsort())[index]
