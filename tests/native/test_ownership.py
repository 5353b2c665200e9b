import numpy as np
import pytest
from native.random_ownership import CELL, ONE, VECTOR, ZERO, random_program
from native.support import declare, function, native
from scripts import in_fresh_process

from letrec.interpreter.machine import run as interpret
from letrec.ir.types import INT, NONE, Record, union
from letrec.primitives import array, heap
from letrec.primitives.aggregate import HAS_TAG, RETAG
from letrec.primitives.scalar import ADD
from letrec.transforms.ownership import RELEASE, RETAIN, place_counts


def counts(graph):
    return [node.op for node in graph.walk() if node.op in (RETAIN, RELEASE)]


def test_a_traversal_touches_no_counts():
    tree = Record("tree")
    tree.fields["left"] = tree.fields["right"] = maybe = union([tree, NONE])
    size, b, (x,) = declare("size", [maybe], INT)
    b.branch(b.emit(HAS_TAG, x, attr=frozenset([NONE.key])), lambda: b.ret(ZERO))
    node = b.emit(RETAG, x, type=tree)
    sizes = [b.call(size, b.emit(heap.GET_FIELD, node, attr=name)) for name in tree.fields]
    b.ret(b.emit(ADD, *sizes))
    assert place_counts(size) == set() and counts(size) == []


def test_a_last_use_moves():
    graph = function(
        [], lambda b: b.emit(heap.NEW_RECORD, b.emit(array.ZEROS, ONE, type=VECTOR), type=CELL)
    )
    place_counts(graph)
    assert counts(graph) == []


def test_a_wrong_count_shows_in_live_objects(monkeypatch):
    monkeypatch.delenv("LETREC_MALLOC", raising=False)  # the debug allocator would raise instead
    script = """
from native.support import program
from native.test_ownership import RETAIN, VECTOR, np
def unbalanced(b, x):
    b.emit(RETAIN, x)
program([VECTOR], unbalanced)(np.zeros(1, np.int64))
from letrec.native import live_objects
print(live_objects())
"""
    assert in_fresh_process(script) == "1\n"


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_agree_with_the_interpreter(seed):
    graph = random_program(seed)
    want = [interpret(graph, [np.int64(3), np.array([start])]) for start in range(10)]
    run = native(graph)
    assert [run(3, np.array([start])) for start in range(10)] == want
