"""Checks and exceptions. A native exception is the number of its site, then its payload."""

import ctypes
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from letrec.errors import Position
from letrec.ir.control import RAISE
from letrec.ir.nodes import Apply, Graph
from letrec.ir.traversal import functions
from letrec.ir.types import Scalar, Type
from letrec.native.assembly import I1, I8, I64, VOID, Code, Field, Region, Value, local
from letrec.native.layout import Words
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import FINAL, throw
from letrec.primitives.failure import CHECK, MATCHES, NEW_EXCEPTION, Failure, python_scalar


def number_sites(entry: Graph) -> dict[Apply, int]:
    nodes = (node for function in functions(entry) for node in function.walk())
    sites = [node for node in nodes if node.op in (CHECK, NEW_EXCEPTION)]
    return {node: number for number, node in enumerate(sites)}


@dataclass(frozen=True)
class _Site:
    failure: Failure
    payload: list[Type]
    position: Position | None


class Explainer:
    """Makes the Python exception for a native one, given the address of its site number."""

    def __init__(self, sites: Iterable[Apply]) -> None:
        self._sites = [
            _Site(node.attr, [arg.type for arg in node.args[node.op is CHECK :]], node.position)
            for node in sites
        ]

    def __call__(self, address: int) -> BaseException:
        site = self._sites[ctypes.c_int64.from_address(address).value]
        payload = [_decode(address + 8 * i, type_) for i, type_ in enumerate(site.payload, 1)]
        return site.failure.exception(payload, site.position)


def _decode(address: int, type_: Type) -> Any:
    if isinstance(type_, Scalar):
        content = ctypes.string_at(address, type_.dtype.itemsize)
        return python_scalar(np.frombuffer(content, type_.dtype)[0], type_)
    return ctypes.py_object.from_address(address).value


def _new(f: Code, words: Sequence[Value]) -> Value:
    exception = heap.new_object(f, s.PAYLOAD + 8 * len(words), s.header(), False)
    for index, word in enumerate(words):
        stored = word.convert("zext", I8) if word.type == I1 else word
        exception[Field(s.SITE.offset + 8 * index, stored.type, Region.FIELD)] = stored
    return exception


@lowers(NEW_EXCEPTION)
def new_exception(f: Code, unit: Unit, node: Apply, *payload: Words) -> Words:
    return [_new(f, [f.value(I64, unit.sites[node]), *(word for (word,) in payload)])]


@lowers(CHECK)
def check(f: Code, unit: Unit, node: Apply, holds: Words, *payload: Words) -> None:
    words = [f.value(I64, unit.sites[node]), *(word for (word,) in payload)]
    types = [word.type for word in words]

    @local(VOID, *types, attributes=FINAL, name=".".join(["fail", *types]))
    def fail(f: Code, *words: Value) -> None:
        throw(f, _new(f, words))

    with f.when(~holds[0]):
        fail(f, *words)


@lowers(RAISE)
def raise_(f: Code, unit: Unit, node: Apply, exception: Words) -> None:
    throw(f, exception[0])


@lowers(MATCHES)
def matches(f: Code, unit: Unit, node: Apply, exception: Words) -> Words:
    table = bytes(issubclass(site.attr.cls, node.attr) for site in unit.sites)
    return [(unit.module.data(f, table) + exception[0][s.SITE])[Field(0, I8)].ne(0)]
