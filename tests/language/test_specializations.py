"""When compiled code is reused, and how it keeps up with the Python world around it."""

import math
import runpy
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from support import agrees

import letrec

RATE = 2.0
AXIS = 0
CALLS = 0
HISTORY = []


def helper(x):
    return x * RATE


def test_rebound_globals_are_seen_by_the_next_call(monkeypatch, target):
    compiled, module = letrec.jit(lambda x: helper(x), target=target), sys.modules[__name__]
    assert compiled(1.0) == 2.0
    monkeypatch.setattr(module, "RATE", 3.0)
    assert compiled(1.0) == 3.0
    assert len(compiled.specializations) == 1
    monkeypatch.setattr(module, "RATE", np.ones(2))
    assert compiled(4.0).tolist() == [4.0, 4.0]
    monkeypatch.setattr(module, "helper", math.sqrt)
    assert compiled(4.0) == 2.0


def test_constants_that_were_compiled_in_are_guarded(monkeypatch):
    a = np.arange(6).reshape(2, 3)
    by_global = letrec.jit(lambda a: a.sum(axis=AXIS), target="interpret")
    by_argument = letrec.jit(lambda a, axis: a.sum(axis=-axis), target="interpret")
    for axis in (0, 1, 0):
        monkeypatch.setattr(sys.modules[__name__], "AXIS", axis)
        assert by_global(a).tolist() == a.sum(axis).tolist()
        assert by_argument(a, axis).tolist() == a.sum(-axis).tolist()
    assert len(by_global.specializations) == len(by_argument.specializations) == 2


def test_writes_to_globals_and_cells_reach_python(monkeypatch, target):
    monkeypatch.setattr(sys.modules[__name__], "CALLS", 0)
    monkeypatch.setattr(sys.modules[__name__], "HISTORY", [])
    last = None

    @letrec.jit(target=target)
    def record(x):
        global CALLS
        nonlocal last
        CALLS += 1
        HISTORY.append(last)
        last = x

    record(1.5)
    record(2.5)
    assert (CALLS, HISTORY, last) == (2, [None, 1.5], 2.5)


def test_a_mutable_default_is_shared_between_calls(target):
    def remember(x, seen=[]):  # noqa: B006
        seen.append(x)
        return len(seen)

    compiled = letrec.jit(remember, target=target)
    assert [compiled(1), compiled(2), remember(3)] == [1, 2, 3]


def test_methods_see_self_and_changes_to_the_class(monkeypatch, target):
    class Model:
        offset = 1

        def __init__(self, scale):
            self.scale = scale

        def raw(self, x):
            return self.scale * x + self.offset

        @letrec.jit(target=target)
        def predict(self, x):
            return self.raw(x)

    model = Model(2.0)
    bound = letrec.jit(model.raw, target=target)
    assert model.predict(1.0) == bound(1.0) == 3.0
    model.scale, Model.offset = 5.0, 2
    assert model.predict(1.0) == bound(1.0) == 7.0
    model.offset = 10
    assert model.predict(1.0) == bound(1.0) == 15.0
    monkeypatch.setattr(Model, "raw", lambda self, x: -x)
    assert model.predict(1.0) == -1.0


def test_each_class_of_number_has_its_own_specialization():
    compiled = letrec.jit(lambda x: x / x, target="interpret")
    values = [2, 2.0, np.float64(2), np.float32(2), 3, 3.0]
    assert [type(compiled(v)) for v in values] == [type(v / v) for v in values]
    assert compiled.specializations == ["(float32)", "(float64)", "(float)", "(int)"]


def test_code_for_a_mix_of_floats_serves_pythons_alone(target):
    compiled = letrec.jit(lambda xs: xs[0] / xs[1], target=target)
    assert compiled([np.float64(1), 0.0]) == np.inf
    with pytest.raises(ZeroDivisionError):
        compiled([1.0, 0.0])


@dataclass
class Bare:
    left: object
    right: object


def test_a_tree_without_annotations_widens_once(monkeypatch, tmp_path):
    monkeypatch.setenv("LETREC_CACHE_DIR", str(tmp_path))  # a warm cache has the wide version

    def size(tree):
        return 1 if isinstance(tree, int) else size(tree.left) + size(tree.right)

    compiled = letrec.jit(size)
    assert compiled(Bare(1, 2)) == 2
    assert compiled(Bare(Bare(1, 2), Bare(3, 4))) == 4
    assert [compiled(tree) for tree in (Bare(1, Bare(Bare(1, 2), 3)), Bare(1, 2), 7)] == [4, 2, 1]
    assert compiled.specializations == ["(Bare | int)", "(Bare)"]


def test_a_function_whose_code_is_replaced_compiles_again(monkeypatch):
    compiled = letrec.jit(lambda x: helper(x), target="interpret")
    assert compiled(3.0) == 6.0
    monkeypatch.setattr(helper, "__code__", (lambda x: -x).__code__)
    assert compiled(3.0) == -3.0


def _units(count, tmp_path):
    lines = ["import math"]
    for i in range(count):
        lines += [
            f"class Unit{i}:",
            f"    def __init__(self): self.k = {1 + i / 7}",
            f"    def flow(self, x): return x + math.sin(x * self.k) / {i + 50}",
        ]
    lines += [
        f"UNITS = [{', '.join(f'Unit{i}()' for i in range(count))}]",
        "def plant(x):",
        "    for unit in UNITS: x = unit.flow(x)",
        "    return x",
    ]
    (path := tmp_path / f"units{count}.py").write_text("\n".join(lines))
    return runpy.run_path(str(path))["plant"]


def test_a_call_of_a_method_takes_code_in_proportion_to_the_classes(tmp_path):
    few, many = (_units(count, tmp_path) for count in (4, 16))
    sizes = [letrec.jit(f).ir(0.5, stage="infer").count("\n") for f in (few, many)]
    assert sizes[1] < 5 * sizes[0]
    assert letrec.jit(many)(0.5) == pytest.approx(many(0.5))


@pytest.mark.slow
def test_a_list_may_hold_many_classes_but_not_any_number(tmp_path):
    plant = _units(70, tmp_path)
    slope = (plant(0.5 + 1e-6) - plant(0.5 - 1e-6)) / 2e-6
    assert letrec.value_and_grad(plant)(0.5) == pytest.approx((plant(0.5), slope))
    with pytest.raises(letrec.CompileError, match="more than 256 different types"):
        letrec.jit(_units(257, tmp_path))(0.5)


class Lender:
    def __init__(self, k):
        self.k = k

    def value(self, x):
        return self.k * x


class Heir(Lender):
    pass


class Borrower:
    def __init__(self, k):
        self.k, self.value = k, Heir(k + 1).value


class Classy:
    k = 5.0

    @classmethod
    def value(cls, x):
        return cls.k + x


def test_methods_that_meet_keep_their_receivers(target):
    def f(x, n):
        items, found = [Lender(2.0), Heir(3.0), Borrower(7.0), Classy()], []
        kept = items[0].value
        for item in items:
            chosen = item.value if n else kept
            found.append((item.value(x), chosen(x), kept(x)))
            kept = item.value
        return found

    agrees(f, target, (1.5, 0), (1.5, 1))
