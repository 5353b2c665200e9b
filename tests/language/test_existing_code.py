"""Plain Python compiles wherever it lives, with the objects that existing code keeps around it."""

import calendar
import colorsys
import ctypes
import ctypes.util
import json
import operator
import random
import sys
import typing
import warnings
from collections import UserDict
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pytest
from scripts import load
from support import Programs, agrees, assert_same, refusal

import letrec

program = Programs()


@program((2024, 0.9), (1900, 0.1))
def standard_library(year, red):
    draw = random.Random(year).betavariate(2.0, 3.0)
    return calendar.isleap(year), colorsys.rgb_to_hsv(red, 0.2, 0.4), draw


@program(np.array([[3.0, 1.0], [-2.0, 0.5]]))
def numpy_source(x):
    return np.rollaxis(x, 1), np.isrealobj(x), np.polynomial.polyutils.mapparms(x[0], x[1])


class Folded(MutableMapping):
    def __init__(self, data):
        self.data = {}
        self.update(data)

    def __getitem__(self, key):
        return self.data[key.lower()]

    def __setitem__(self, key, value):
        self.data[key.lower()] = value

    def __delitem__(self, key):
        del self.data[key.lower()]

    def __iter__(self):
        return iter(self.data)

    def __len__(self):
        return len(self.data)


class Squares(Sequence):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        if index >= 4:
            raise IndexError(index)
        return index * index


@program((Folded({"Low": 1.0, "High": 3.0}), UserDict(a=1, b=2)))
def mixins(gains, counts):
    gains.setdefault("Mid", 2.0)
    found = gains.get("HIGH", 0.0), gains.pop("low"), "LOW" in gains, list(gains.items())
    return found, sum(counts.values()), Squares().index(9), 4 in Squares()


class Bag:
    def __init__(self, **entries):
        object.__setattr__(self, "entries", entries)

    def __getattr__(self, name):
        if name != "entries" and name in self.entries:
            return self.entries[name]
        raise AttributeError(name)

    def __setattr__(self, name, value):
        self.entries[name] = 2 * value

    def __delattr__(self, name):
        del self.entries[name]

    @property
    def mass(self):
        return self.absent


@program((Bag(mass=1.0, size=2.0), "size"), (Bag(mass=1.0, size=2.0), "colour"))
def attribute_hooks(bag, name):
    bag.count = 3.0
    seen = bag.mass, bag.count, hasattr(bag, "age"), getattr(bag, "age", 0), getattr(bag, name)
    del bag.size
    return seen


@dataclass
class Clipped:
    level: float

    def __setattr__(self, name, value):
        super().__setattr__(name, min(value, 1.0))


class Interval:
    def __new__(cls, low, high):
        return super().__new__(cls) if low < high else None

    def __init__(self, low, high):
        self.width = high - low


@program(0.5, 3.0)
def construction_hooks(x):
    return Clipped(x), Interval(x, 1.0)


Real = np.float32 | np.float64
Whole = typing.Union[int, np.int64]  # noqa: UP007
SECOND, REAL_PART = operator.itemgetter(1), operator.attrgetter("real")
SPLIT = operator.methodcaller("split", ",", maxsplit=1)


@program(2.0)
def constant_expressions(x):
    versions = sys.version_info >= (3, 10), sys.version_info[:2], sys.version_info.major
    getters = SECOND((1, x)), REAL_PART(x), SPLIT("a,b,c")
    return versions, getters, np.float32 in Real.__args__, len(Whole.__args__)


@program(
    (datetime(2024, 2, 28, 12, 30, fold=1), 29),
    (datetime(2023, 2, 28, 23), 29),
    (datetime(2024, 10, 27, 1, tzinfo=UTC), 1),
)
def calendar_arithmetic(moment, day):
    try:
        later = date(moment.year, moment.month, day) + 2 * timedelta(weeks=1)
    except ValueError:
        later = date.max
    noon = datetime.combine(later, time(12), moment.tzinfo)
    facts = later.timetuple().tm_yday, later.isocalendar()[1], f"{later:%d %b}", {later: 1}
    span = (noon - moment).total_seconds(), noon > moment, noon == later, bool(noon - noon)
    return later, noon, facts, span, moment.replace(day=1).fold, date.fromisoformat("2020-01-02")


@program(({"T": 0.0, "x": None}, 2.0))
def updates_its_defaults(options, x):
    options.update({"x": [x]}, T=x)
    other = {"a": 1}
    other.update(b=x)
    return other


@pytest.mark.parametrize(("function", "calls"), program)
def test_program(function, calls):
    crosses = function in (attribute_hooks, calendar_arithmetic)
    agrees(function, "native" if crosses else "interpret", *calls)


class Route(list):
    unit = 1.0

    def __init__(self, legs=(), name=""):
        super().__init__(legs)
        self.name = name

    def length(self):
        return self.unit * sum(self)


class Lookup(dict):
    def key_of(self, value):
        self.asked = value
        return next(key for key, found in self.items() if found == value)


def extends_builtins(route, names, x):
    route.append(x)
    route.unit = 2.0
    made = Route([x, x], route.name + "!")
    facts = isinstance(made, list), made == [x, x], made[1:], np.array(route), made.unit
    facts += (operator.attrgetter("unit")(route), names == {"a": 1})
    names["b"] = 2
    return route.length(), made, facts, names.key_of(2), Lookup(c=x)


def test_subclasses_of_list_and_dict():
    def run(f):
        args = Route([1.0], "way"), Lookup(a=1), 3.0
        result = f(*args)
        return result, args, [vars(x) for x in (*args[:2], result[1], result[4])]

    assert_same(run(letrec.jit(extends_builtins)), run(extends_builtins))
    assert "a subclass of `list`" in refusal(letrec.grad(Route.length), Route([1.0]))


class Bunch(dict):
    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(name) from error

    def __setattr__(self, name, value):
        self[name] = value

    def __delattr__(self, name):
        del self[name]


class Dotted(dict):
    __getattr__, __setattr__, __delattr__ = dict.get, dict.__setitem__, dict.__delitem__


def test_the_methods_of_dict_as_hooks():
    def use(constants):
        constants.c = 2 * constants.a
        return constants.c, constants.absent

    given = Dotted(a=2.0)
    assert letrec.jit(use, target="interpret")(given) == (4.0, None) and given["c"] == 4


def test_a_dict_whose_keys_are_attributes(target):
    def use(constants, x):
        constants.c = constants.a * x
        del constants.b
        return Bunch(y=constants.c).y, hasattr(constants, "b"), constants

    for f in (use, letrec.jit(use, target=target)):
        given = Bunch(a=2.0, b=1.0)
        assert f(given, 3.0) == (6.0, False, {"a": 2.0, "c": 6.0})
        assert given == {"a": 2.0, "c": 6.0} and vars(given) == {}


def test_a_rounded_value_may_choose_a_branch():
    slope = letrec.grad(lambda x: x * x if (round(x, 2) if x < 9 else 9) > 1 else x)
    assert (slope(1.001), slope(1.5)) == (1, 3)
    assert "`round` has no derivative" in refusal(letrec.grad(lambda x: x * round(x, 2)), 1.0)


def test_a_duration_hides_no_derivative():
    seconds = letrec.grad(lambda x: timedelta(hours=x).total_seconds())
    assert "`datetime` has no derivative" in refusal(seconds, 1.0)


class Solver:
    mode = "exact"

    def __init__(self, fast):
        if fast:
            self.mode = "fast"

    def run(self, x):
        if self.mode == "fast":
            return np.sum(np.ones(2) * x)
        return json.dumps(x) if self.mode == "text" else x


def test_a_large_program_drops_the_modes_that_it_never_sets(monkeypatch):
    def f(x):
        return Solver(x > 1).run(x)

    assert "json.dumps" in letrec.jit(f).explain(2.0)
    monkeypatch.setattr("letrec.infer.program._MANY_STEPS", 100)
    assert "json.dumps" not in agrees(f, "interpret", (2.0,), (0.5,)).explain(2.0)


@dataclass
class Pooling:
    axis: int | tuple[int, ...]
    keepdims: bool = False

    def __call__(self, x):
        return x.sum(axis=self.axis, keepdims=self.keepdims)


class Shares:
    def __init__(self, keepdims):
        self.keepdims = keepdims

    def __call__(self, x):
        return x / x.sum(0, keepdims=self.keepdims)


SETTINGS = {"dtype": "float32", "axis": 0}


def test_a_field_gives_an_axis_or_a_dtype(monkeypatch):
    def f(pool, x):
        made = Pooling(-1, True)(x), Shares(True)(x)
        return pool(x), made, x.astype(SETTINGS["dtype"]).sum(SETTINGS["axis"])

    x = np.arange(6.0).reshape(2, 3)
    compiled = agrees(f, "interpret", (Pooling(0), x), (Pooling((0, 1), True), x), (Pooling(1), x))
    monkeypatch.setitem(SETTINGS, "dtype", "int64")
    assert compiled(Pooling(0), x)[2].dtype == np.int64
    slope = letrec.grad(lambda x, pool: pool(x * x)[0])
    np.testing.assert_array_equal(slope(x, Pooling(1)), [[0, 2, 4], [0, 0, 0]])
    np.testing.assert_array_equal(slope(x, Pooling(0)), [[0, 0, 0], [6, 0, 0]])


def test_a_module_with_the_name_of_a_standard_one(tmp_path, monkeypatch):
    (path := tmp_path / "wave.py").write_text("class Rod: c = 2.0\ndef step(u): return Rod().c * u")
    monkeypatch.setitem(sys.modules, "wave", wave := load(path))
    monkeypatch.setattr(wave.Rod, "__module__", "wave")
    compiled = agrees(wave.step, "interpret", (3.0,))
    wave.Rod.c = 4.0
    assert compiled(3.0) == 12


def test_an_object_in_place_of_a_module(monkeypatch):
    class Renaming:
        __name__, __spec__ = "renaming", None

        def __getattr__(self, name):
            return getattr(np, {"sine": "sin"}.get(name, name))

    def f(x):
        from renaming import sine

        return sine(x) + module.pi

    monkeypatch.setitem(sys.modules, "renaming", module := Renaming())
    agrees(f, "interpret", (1.0,))


def test_a_source_that_does_not_compile_is_refused_at_the_users_line():
    text = refusal(lambda x: json.dumps(x), 1.0)
    assert text.startswith("`json.dumps` is not supported")
    assert "lambda x: json.dumps(x)" in text
    assert "custom_jvp" in refusal(letrec.grad(lambda x: len(json.dumps(x))), 1.0)


def test_filters_hold_within_their_block(target):
    def f(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.warn("inside", stacklevel=1)
            y = json.dumps(x) if x < 0 else 1 / x
        warnings.warn("outside", stacklevel=1)
        return y

    compiled = letrec.jit(f, target=target)
    with warnings.catch_warnings(record=True, action="always") as seen:
        before = list(warnings.filters)
        assert compiled(2.0) == 0.5
        for x, error in (0.0, ZeroDivisionError), (-1.0, letrec.CompileError):
            with pytest.raises(error):
                compiled(x)
            assert warnings.filters == before
    assert [str(warning.message) for warning in seen] == ["outside"]
    assert "errors" in refusal(lambda: warnings.simplefilter("error"))


def test_a_c_function_on_numbers():
    scale = ctypes.CDLL(ctypes.util.find_library("m")).ldexp
    scale.restype, scale.argtypes = ctypes.c_double, [ctypes.c_double, ctypes.c_int]
    assert letrec.grad(lambda x, n: x * scale(1.5, n))(2.0, 3) == 12
    assert "no derivative" in refusal(letrec.grad(lambda x: scale(x, 1)), 2.0)


def test_messages_name_what_the_user_wrote():
    from scipy.interpolate import NearestNDInterpolator

    nearest = NearestNDInterpolator([[0.0, 1.0], [2.0, 0.0]], [0.0, 1.0])
    assert "`scipy.interpolate.NearestNDInterpolator`" in refusal(lambda x: nearest(x, x), 0.5)
    assert "no `result_like`" in refusal(lambda x: letrec.callback(sorted, x)[0], np.ones(2))
    assert "`MaskedArray` are not" in refusal(letrec.grad(np.sum), np.ma.ones(2))
