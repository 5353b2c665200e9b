"""What a type checker knows of decorated functions. mypy checks this file, and pytest does not.

An `ignore` asserts that its line is an error, since mypy reports one that is not needed.
"""

from typing import assert_type

import letrec


@letrec.jit
def power(x: float, *, n: int = 2) -> float:
    return x**n


class Model:
    @letrec.jit(target="interpret")
    def label(self, x: float) -> str:
        return str(x)


def calls() -> None:
    assert_type(power(2.0, n=3), float)
    assert_type(Model().label(2.0), str)
    assert_type(letrec.ravel([1.0])[1]([2.0]), list[float])
    power("2")  # type: ignore[arg-type]
    Model().label()  # type: ignore[call-arg]
    letrec.grad(power)(2.0, m=3)  # type: ignore[call-arg]
