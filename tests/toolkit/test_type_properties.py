from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toolkit.nested_programs import SEEDED

from letrec.analysis import TypeProperties
from letrec.ir import FLOAT, INT, NONE, STR, Array, List, Record, Tuple, Union, union

FLOATS, INTS = Array(np.float32, 2), Array(np.int64, 1)


@dataclass(frozen=True)
class Frozen:
    pass


class Mutable:
    pass


def random_types(rng):
    makers = [List, lambda: List(cls=tuple), lambda: Record(Frozen), lambda: Record(Mutable)]
    heap = [rng.choice(makers)() for _ in range(rng.randint(1, 7))]

    def part(depth):
        match rng.randrange(6 if depth else 4):
            case 0:
                return rng.choice([INT, INT, NONE, STR, FLOAT, FLOATS, INTS])
            case 4:
                return Tuple(part(depth - 1) for _ in range(rng.randint(0, 2)))
            case 5:
                return union([NONE, part(0)])
        return rng.choice([*heap, INT])

    for type_ in heap:
        names = ["item"] if isinstance(type_, List) else "ab"[: rng.randint(0, 2)]
        type_.fields.update({name: part(2) for name in names})
    return [*heap, STR, part(2), part(2)]


def inside(type_):
    """The type and all in it, by a search of its own."""
    found = {type_}
    while True:
        more = {part for t in found for part in getattr(t, "fields", {}).values()}
        more |= {part for t in found if isinstance(t, Tuple) for part in t.items}
        more |= {part for t in found if isinstance(t, Union) for part in t.members}
        if more <= found:
            return found
        found |= more


@SEEDED
@given(st.randoms(use_true_random=False))
def test_properties_match_their_definitions_in_any_order_of_asking(rng):
    types, properties = random_types(rng), TypeProperties()
    for type_ in rng.sample(types, len(types)):
        held = inside(type_)
        assigned = [t for t in held if getattr(t, "cls", None) in (list, Mutable)]
        cyclic = any(type_ in inside(field) for t in assigned for field in t.fields.values())
        counted = any(isinstance(t, Array | List | Record) or t is STR for t in held)
        assert properties.holds_array(type_) == bool(held & {FLOATS, INTS})
        assert properties.differentiable(type_) == bool(held & {FLOATS, FLOAT})
        assert properties.needs_counting(type_) == counted
        assert properties.cyclic(type_) == cyclic


@pytest.mark.parametrize("order", [1, -1])
def test_a_type_met_while_another_is_in_progress_is_not_cached_as_no(order):
    a, b = Record("A"), Record("B")
    a.fields.update(b=List(b), t=FLOATS)
    b.fields.update(a=List(a))
    properties = TypeProperties()
    assert all(properties.holds_array(type_) for type_ in [a, b][::order])


def test_no_is_cached_too():
    asked = []
    tree = Record(Frozen)
    tree.fields["sub"] = union([tree, INT])
    properties = TypeProperties(lambda heap, field: asked.append(field))
    assert not properties.cyclic(tree) and not properties.cyclic(tree)
    assert asked == ["sub"]


def test_instances_of_one_generic_class_are_apart():
    def tree_of(leaf):
        tree = Record(Frozen)
        tree.fields.update(left=union([tree, leaf]), right=union([tree, leaf]))
        return tree

    properties = TypeProperties()
    assert properties.differentiable(tree_of(FLOAT))
    assert not properties.differentiable(tree_of(INT))
    assert not properties.cyclic(tree_of(INT))


def test_a_long_ring_needs_no_deep_python_stack():
    ring = [Record(Mutable) for _ in range(10_000)]
    for record, following in zip(ring, [*ring[1:], ring[0]], strict=True):
        record.fields["next"] = following
    ring[5000].fields["weight"] = FLOAT
    properties = TypeProperties()
    assert all(properties.differentiable(t) and properties.cyclic(t) for t in ring)
    assert not any(map(properties.holds_array, ring))
