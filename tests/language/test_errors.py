"""What is refused, and what the refusal says."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from support import refusal

import letrec


def test_an_error_shows_line_span_types_and_callers():
    def inner(x, label):
        return 2 * (x + label)

    def outer(x):
        return inner(x, "a")

    line = inner.__code__.co_firstlineno + 1
    assert refusal(outer, 1.0).splitlines()[:5] == [
        "unsupported operand types for +: float and str",
        f"  {__file__}:{line}",
        "    return 2 * (x + label)",
        "                ^^^^^^^^^",
        f"  in `inner`(float, str), called at {__file__}:{line + 3}",
    ]


def test_an_error_inside_the_library_points_at_the_users_call():
    text = refusal(lambda a: np.sum(a, axis=2), np.ones(3))
    assert "axis 2 is out of bounds" in text
    assert "np.sum(a, axis=2)" in text
    assert "letrec/library" not in text


def test_an_error_has_no_traceback_through_the_compiler():
    with pytest.raises(letrec.CompileError) as caught:
        letrec.jit(lambda x: x.missing)(1.0)
    files = [str(entry.path) for entry in caught.traceback]
    assert not [file for file in files if "infer" in file or "frontend" in file]


@dataclass(frozen=True)
class Frozen:
    x: float


def opens_a_file(x):
    with open("x") as file:
        return file


def imports(x):
    import no_such_module

    return no_such_module


def stores_a_generator(x):
    return [(i for i in range(3))]


def nests_forever(x):
    return nests_forever((x, x))


def gains_axes(a):
    while a.sum() > 0:
        a = a[None]
    return a


def thaws(x):
    Frozen(x).x = 2


@pytest.mark.parametrize(
    ("function", "argument", "expected"),
    [
        (opens_a_file, 1, "`io.open` is not supported"),
        (imports, 1, "No module named 'no_such_module'"),
        (lambda x: json.dumps(x), 1, "`json.dumps` is not supported"),
        (lambda x: undefined + x, 1, "name 'undefined' is not defined"),  # noqa: F821
        (lambda x: x(1), 1, "int is not callable"),
        (lambda x: len(x), 1.0, "float has no len()"),
        (lambda x: [y for y in x], 1.0, "float is not iterable"),  # noqa: C416
        (lambda x: Frozen(x, x), 1.0, "Frozen(): too many positional arguments"),
        (thaws, 1.0, "cannot assign to field 'x' of the frozen Frozen"),
        (lambda a: a[0, 0], np.ones(2), "too many indices"),
        (
            lambda a: a.sum(0, keepdims=a[0, 0] > 0),
            np.ones((2, 2)),
            "must be known at compile time",
        ),
        (lambda a: a + 1, np.ones(2, np.float16), "arithmetic in float16 is not"),
        (lambda a: a + 1, np.ones(2, ">f8"), "the dtype >f8 is not supported"),
        (lambda a: a.sum(), np.ma.ones(2), "`MaskedArray` are not supported"),
        (stores_a_generator, 1, "cannot be returned to Python"),
        (nests_forever, 1, "ever new types"),
        (gains_axes, np.ones(1), "numbers of axes"),
        (letrec.grad(lambda x: x * np.ones(2)), 1.0, "returns float64[:]"),
        (letrec.grad(lambda n: np.ones(n).sum()), 1, "int holds no floats"),
        (letrec.grad(lambda x: x, argnums=1), 1.0, "argnums is 1"),
        (letrec.grad(lambda x: x, has_aux=True), 1.0, "must return a pair"),
    ],
)
def test_a_refusal_names_its_cause_and_line(function, argument, expected):
    text = refusal(function, argument)
    assert expected in text
    assert f"{__file__}:" in text


def test_what_is_invalid_for_only_some_members_raises_at_run_time(target):
    def double(n):
        return (None if n < 0 else n) * 2

    compiled = letrec.jit(double, target=target)
    assert compiled(2) == 4
    with pytest.raises(TypeError, match="None and int"):
        compiled(-1)


def test_unsupported_code_on_a_path_that_cannot_run_is_no_error():
    def careful(x):
        if isinstance(x, str):
            return json.loads(x)
        return x

    assert letrec.jit(careful, target="interpret")(1) == 1


def stars_a_shape(sizes):
    return np.meshgrid(*sizes)


def keeps_vars(x):
    attributes = vars(Frozen(x))
    return attributes["x"]


def defines_a_class(x):
    class Local:
        pass


def cleans_up_after_yield(x):
    def items():
        try:
            yield x
        finally:
            print()

    return list(items())


class Clamped:
    def __set__(self, owner, value):
        vars(owner)["level"] = min(value, 1.0)


class Tank:
    level = Clamped()


def sets_a_descriptor(x):
    Tank().level = x


@pytest.mark.parametrize(
    ("function", "argument", "span", "types", "hint"),
    [
        (lambda x: 1 + json.loads(x), "1", "json.loads(x)", "str", "`letrec.callback`"),
        (stars_a_shape, [np.ones(2)], "np.meshgrid(*sizes)", "list[float64[:]]", "use a tuple"),
        (keeps_vars, 1.0, "vars(Frozen(x))", "float", "dict(vars(...))"),
        (defines_a_class, 1, "class Local:", "int", "define it outside"),
        (cleans_up_after_yield, 1, "yield x", "int", "in a list"),
        (sets_a_descriptor, 2.0, "Tank().level", "float", "`property`"),
        (thaws, 1.0, "Frozen(x).x", "float", "`dataclasses.replace`"),
        (lambda t: t is t[:], (1, 2), "t is t[:]", "tuple[int, int]", "compare with `==`"),
        (
            lambda a: a.sum(0, keepdims=a[0] > 0),
            np.ones(2),
            "a.sum(0, keepdims=a[0] > 0)",
            "float64[:]",
            "a constant",
        ),
    ],
)
def test_a_refusal_has_carets_callers_types_and_a_repair(function, argument, span, types, hint):
    def caller(value):
        return function(value)

    _, _, line, carets, inner, outer, repair = refusal(caller, argument).splitlines()
    assert "".join(c for c, mark in zip(line, carets, strict=False) if mark == "^") == span
    here = f"{__file__}:{caller.__code__.co_firstlineno + 1}"
    assert inner == f"  in `{function.__name__}`({types}), called at {here}"
    assert outer.startswith(f"  in `caller`({types})")
    assert repair.startswith("hint: ") and hint in repair
