"""A handler sees only what CPython or NumPy raises. What letrec lacks ends the call."""

import heapq

import numpy as np
import pytest
from support import agrees

import letrec


class Plain:
    pass


class Position:
    def __index__(self):
        return 1


def refused_by_python(which, x, v):
    try:
        match which:
            case 0:
                return np.sqrt(None)
            case 1:
                return v + None
            case 2:
                return np.zeros(x)
            case 3:
                return v[x]
            case 4:
                return v.sum(axis=3)
            case 5:
                return list(map(float, [None]))
            case 6:
                return float(Plain())
            case 7:
                return [1, 2][Plain()]
            case 8:
                return len(item for item in v)
            case 9:
                return x in None
            case 10:
                return v.missing
            case 11:
                return sorted([x, "a"])
        return float(Position()), int(Position()), hasattr((y for y in v), "__iter__")
    except TypeError:
        return "type"
    except IndexError:
        return "index"
    except AttributeError:
        return "attribute"


def test_what_python_refuses_is_caught():
    agrees(refused_by_python, "interpret", *((which, 2.0, np.ones(3)) for which in range(13)))


def accepted_by_python(which, x, v, name):
    try:
        match which:
            case 0:
                return len(np.array([None] * len(v)))
            case 1:
                return np.array([x, None], float)[0]
            case 2:
                return np.float64(name[1:])
            case 3:
                return (v.flat == 1.0).sum()
            case 4:
                return np.sum(v, where=[1, 0, 1])
            case 5:
                return len(np.poly1d(v))
            case 6:
                return np.sum({x, 1.0})
            case 7:
                setattr(Plain(), name + str(len(v)), x)
        return 0.0
    except Exception:
        return -1.0


def test_what_only_letrec_lacks_passes_every_handler(target):
    compiled, args = letrec.jit(accepted_by_python, target=target), (2.0, np.ones(3), "x1")
    assert compiled(8, *args) == 0
    for which in range(8):
        assert accepted_by_python(which, *args) != -1
        with pytest.raises(letrec.CompileError):
            compiled(which, *args)


def test_a_gap_on_one_member_of_a_union_is_no_type_error():
    def filled(flag):
        return np.full(2, None if flag else 1.0)

    compiled = agrees(filled, "interpret", (False,), (0,))
    with pytest.raises(letrec.CompileError):
        compiled(1)


def test_a_single_bool_is_a_mask(target):
    def masked(x, m, flag):
        x = np.asarray(x)
        picked = x[x > 0], m[flag], m[0, flag], m[:, flag, [1, 0] if flag else [0]]
        x[x < 0] = 7.0
        m[flag, 1] = -1.0
        return picked, x

    agrees(masked, target, (4.0, np.eye(2), np.True_), (-4.0, np.eye(2), np.False_))


def test_tuples_that_tie_up_to_a_closure(target):
    def ordered(n, is_shared):
        tasks = [lambda i=i: i for i in range(n)]
        queue = []
        try:
            for i in range(n):
                heapq.heappush(queue, (1.0, tasks[0 if is_shared else i], -i))
        except TypeError:
            return None
        return queue[0][2]

    agrees(ordered, target, (3, 0), (3, 1))
