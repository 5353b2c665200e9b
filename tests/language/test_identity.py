"""Where Python goes by identity: arrays and NaN in containers, and copies."""

import copy
import math
from types import SimpleNamespace

import numpy as np
import pytest
from support import Programs, agrees, refusal

import letrec

programs = Programs()
ROW = np.arange(3.0)


@programs((np.zeros(3), np.zeros((2, 2))))
def deepcopy_parts_views_and_keeps_one_object_one(a, m):
    row = m[0]
    copies = copy.deepcopy([a, a, a.ravel(), a[:], a.T, np.asarray(a), row, row, m[0], *m, *m])
    for index, each in enumerate(copies):
        each[0] += index
    return copies


@programs((ROW, ROW), (ROW, ROW + 0))
def arrays_have_identity(a, b):
    view = a[:]
    view += 0
    fresh = [np.zeros(2), np.zeros(2), np.broadcast_to(view, (3,))]
    found = a is b, view is a, view is view, fresh[0] is fresh[1], fresh[2] is view
    fresh.remove(fresh[0])
    return found, a in [b], len(fresh), [view].index(view)


@programs(([1.0, math.nan, 2.0],), ([1.0, 2.0],))
def nan_is_found_by_identity(values):
    counts = {math.nan: 0}
    for value in values:
        counts[value] = counts.get(value, 0) + 1
    found = math.nan in values, values.count(math.nan), values == values[:], counts[math.nan]
    return found, len({*values, math.nan}), math.nan in list(np.array(values))


@programs(math.nan, -math.nan, -0.0)
def nan_has_a_sign(x):
    return math.copysign(1.0, x), np.signbit(np.array([x, -x])), np.copysign(2.0, x)


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)


def test_twin_views_from_python_are_two_objects(target):
    same = letrec.jit(lambda a, b: a is b, target=target)
    assert same(ROW, ROW) and not same(ROW, ROW[:])


def test_a_gradient_goes_through_a_copied_view():
    def loss(a):
        first, second = copy.deepcopy([a, a[:]])
        first[0] = 0.0
        return first @ second

    assert letrec.grad(loss)(ROW + 1).tolist() == [0, 4, 6]


def test_a_sort_that_depends_on_nan_is_an_error():
    ordered = letrec.jit(lambda pairs: sorted(pairs), target="interpret")
    assert ordered([(2.0, math.nan), (1.0, 0.0)])[0] == (1.0, 0.0)
    for pairs in ([(1.0, math.nan), (1.0, 0.0)], [(2.0, 0.0), (math.nan, 0.0), (1.0, 0.0)]):
        with pytest.raises(ValueError, match="NaN has no place"):
            ordered(pairs)


def test_the_shape_of_an_array_that_others_hold_cannot_be_assigned():
    def aliased(a):
        table = same = a.copy()
        table.shape = (1, 3)
        return same

    def stored(a):
        table = a.copy()
        kept = [table]
        table.shape = (1, 3)
        return kept

    def given(a):
        a.shape = (1, 3)

    for function in (aliased, stored, given):
        assert "a.reshape(shape)" in refusal(function, ROW)


class Lost(Exception):
    def __init__(self, box):
        self.box = box


def test_an_exception_holds_the_callers_own_objects(target):
    def lose(box, is_own):
        box.value += 1
        box.seen[is_own] = [box.value]
        raise Lost(box) if is_own else KeyError(box, [box, box.row, box.seen])

    compiled, box = letrec.jit(lose, target=target), SimpleNamespace(value=1.0, row=ROW, seen={})
    with pytest.raises(Lost) as own:
        compiled(box, True)
    with pytest.raises(KeyError) as built_in:
        compiled(box, False)
    first, (second, row, seen) = built_in.value.args
    assert own.value.box is first is second is box and row is ROW and box.value == 3
    assert seen is box.seen and seen == {True: [2], False: [3]}


def test_an_object_beside_its_own_dict_is_refused():
    box = SimpleNamespace(value=1.0)
    for pair in ((box, vars(box)), (vars(box), box)):
        assert "`__dict__`" in refusal(lambda a, b: 0, *pair)


class Plain:
    def __init__(self, value):
        self.value = value


def test_an_object_beside_its_own_dict_is_refused_by_code_compiled_for_another(target):
    def add(before, boxes, after):
        before["value"] += 1
        after[0][len(after)] = 2.0
        for box in boxes:
            box.value += before["value"]

    compiled, boxes = letrec.jit(add, target=target), [Plain(1.0), SimpleNamespace(value=1.0)]
    spaces = [vars(box) for box in boxes]
    compiled({"value": 1.0}, boxes, [{"value": 0.0, 1: 0.0}])
    for space in spaces:
        for before, after in (space, {"value": 0.0, 1: 0.0}), ({"value": 1.0}, space):
            with pytest.raises(letrec.CompileError, match="`__dict__`"):
                compiled(before, boxes, [after])
    assert spaces == [{"value": 3.0}] * 2
    compiled({"value": 1.0}, boxes, [{"value": 0.0, 1: 0.0}])
    assert spaces == [{"value": 5.0}] * 2
