"""The arguments and attributes of `jit` and `grad`."""

import functools
import inspect
import math

import pytest

import letrec


def test_keywords_partials_and_nested_jit(target):
    inner = letrec.jit(lambda x, *, by: x * by)
    compiled = letrec.jit(
        functools.partial(lambda a, b, c: inner(a - b, by=c), 5, c=2), target=target
    )
    assert (compiled(1), compiled(b=2), compiled(c=3, b=1)) == (8, 6, 12)


def test_grad_has_jaxs_signature(target):
    def f(x, y, *, scale):
        return scale * x * y**2, {"product": x * y}

    def run(transform, **options):
        return letrec.jit(transform(f, has_aux=True, **options), target=target)(2.0, 3.0, scale=10)

    aux = {"product": 6.0}
    assert run(letrec.grad) == (90.0, aux)
    assert run(letrec.grad, argnums=(1, 0)) == ((120.0, 90.0), aux)
    assert run(letrec.value_and_grad, argnums=-1) == ((180.0, aux), 120.0)


def test_a_compiled_function_keeps_its_name_doc_and_signature():
    def f(x, y=1):
        """Adds."""
        return x + y

    compiled = letrec.jit(f)
    assert (compiled.__name__, compiled.__doc__) == ("f", "Adds.")
    assert inspect.signature(compiled) == inspect.signature(f)


def test_ir_shows_each_stage():
    def f(angle):
        return math.sin(angle)

    text = functools.partial(letrec.grad(f).ir, 1.0)
    assert "apply" in text(stage="parse")
    assert "angle" in text(stage="infer")
    assert "gradient" in text(stage="simplify")
    assert "cos" in text(stage="differentiate")
    assert "gradient[" not in text()
    assert "define" in text(stage="llvm")


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: letrec.jit(3), TypeError, "a function is needed"),
        (lambda: letrec.jit(abs, target="gpu"), ValueError, "target must be"),
        (lambda: letrec.grad(abs, argnums="x"), TypeError, "argnums must be"),
        (lambda: letrec.jit(abs).ir(1, stage="late"), ValueError, "stage must be"),
        (lambda: letrec.jit(abs)(2**70), OverflowError, "64 bits"),
    ],
)
def test_a_bad_argument_is_named(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_reports_show_at_the_prompt_as_they_print():
    compiled = letrec.jit(lambda n: [i * i for i in range(n)])
    for report in compiled.explain(3), compiled.ir(3):
        assert report and repr(report) == f"{report}"
