"""Reading and writing Python's containers all at once, by the steps of their stand-ins."""

from functools import partial

from letrec.host import standins
from letrec.host.standins import StandIn
from letrec.native.assembly import Code, Value
from letrec.native.python.routines import context as c
from letrec.native.python.routines import crossing


def address_of_steps(cls: type, method: str) -> int:
    return id(standins.steps_of(cls, method))


def steps(f: Code, cls: type[StandIn], method: str) -> Value:
    return f.module.symbol(f, partial(address_of_steps, cls, method))


def run(f: Code, cls: type[StandIn], method: str, *args: Value) -> Value:
    """What a method gives, held."""
    if cls.is_plain:
        f.context[c.IS_MIXED] = True
    return crossing.run_steps(f, steps(f, cls, method), f.spill(args), len(args))
