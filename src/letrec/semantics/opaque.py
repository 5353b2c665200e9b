"""What can be read of objects that compiled code only knows by identity.

Such a read is made afresh as each call starts, like that of a global.
"""

import ctypes
import inspect
from functools import partial
from types import GenericAlias, MemberDescriptorType, UnionType
from typing import Any

import numpy as np

from letrec.errors import Unsupported
from letrec.host import mapped
from letrec.host.bindings import Binding, ColumnArray, ColumnValues
from letrec.host.reflection import is_struct_sequence, is_table
from letrec.host.unbound import MISSING
from letrec.infer.inputs import leaf_type
from letrec.infer.interface import Context, rule
from letrec.infer.kinds import Column
from letrec.infer.memory import is_literal
from letrec.ir.builder import null
from letrec.ir.nodes import Node
from letrec.ir.types import BOOL, FLOAT, INT, NONE, UNBOUND, Array, Scalar
from letrec.semantics.host import call_host
from letrec.semantics.numbers import negate

_C_RESULTS = {**dict.fromkeys("fdg", FLOAT), **dict.fromkeys("bBhHiIlLqQ", INT), "?": BOOL}


def stored_attribute(e: Context, holder: Any, name: str) -> Node | None:
    """An attribute that an object keeps, so that reading it runs no code."""
    if is_table(type(holder)):
        return _of_table(e, holder, name)
    found = inspect.getattr_static(holder, name, MISSING)
    is_own = found is not MISSING and found is getattr(holder, "__dict__", {}).get(name, MISSING)
    is_hooked = inspect.isfunction(type(holder).__getattribute__)
    if is_hooked or not (is_own or isinstance(found, MemberDescriptorType)):
        return None
    is_frozen = isinstance(holder, UnionType | GenericAlias) or is_struct_sequence(type(holder))
    if is_frozen and is_literal(value := getattr(holder, name)):
        return e.lift(value)
    return e.external(Binding(holder, name), name)


def column(e: Context, table: Any, key: Node) -> Node:
    name = e.literal(key, "the name of a column")
    if not (isinstance(name, str) and name and name in getattr(table, "columns", ())):
        message = f"only a column of a {type(table).__name__} can be taken, by its name"
        e.unsupported(f"{message}, and {name!r} is none", "take it outside compiled code")
    return e.pack((), Column(type(table[name]), ColumnArray(table, name)))


def _of_table(e: Context, table: Any, name: str) -> Node | None:
    if not hasattr(type(table), name) and name in getattr(table, "columns", ()):
        return column(e, table, e.lift(name))
    return elements(e, ColumnArray(table, ""), name)


def elements(e: Context, source: ColumnArray, name: str) -> Node | None:
    """An attribute of a table or column, if it is a way to its array."""
    # Other functions of NumPy would keep the labels, and skip what is missing.
    converts = any(call.target in (np.asarray, np.array) for call in e.operations[:1])
    if name not in ("to_numpy", "values") and not (name == "__array__" and converts):
        return None
    binding = ColumnValues(source.holder, source.name) if name == "values" else source
    if not isinstance(leaf_type(array := binding.get()), Array):
        e.unsupported(
            f"the column `{source.name}` holds no plain numbers"
            if source.name
            else f"this {type(source.holder).__name__} holds no plain numbers",
            "convert it with `astype(float)` outside compiled code",
        )
    value = e.external(binding, source.name or name)
    if not np.may_share_memory(array, binding.get()):
        value = e.call(np.copy, value)
    return value if name == "values" else e.call(partial, np.asarray, value)


def _is_mapped(e: Context, array: Node) -> Node:
    return call_host(e, mapped.is_mapped, BOOL, [array], raises=(), lends=True)


def require_unmapped(e: Context, array: Node, what: str) -> None:
    """The views of a `np.memmap` lose their class here, so no answer would be sure."""
    message = f"{what} of a `np.memmap` is not available in compiled code: read it outside"
    e.require(negate(e, _is_mapped(e, array)), Unsupported, message)


def mapped_attribute(e: Context, array: Node, name: str) -> Node:
    if name != "flush":
        require_unmapped(e, array, f"the attribute `{name}`")
        return null(UNBOUND)
    method = e.call(partial, mapped.flush, array)
    return e.branch(_is_mapped(e, array), lambda: method, lambda: null(UNBOUND))


@rule(mapped.flush)
def _flush(e: Context, array: Node) -> Node:
    return call_host(e, mapped.flush, NONE, [array], raises=(OSError,), lends=True, may_block=True)


def call_c(e: Context, callee: Node, args: list[Node]) -> Node:
    """A function of `ctypes` on numbers. It converts them by its own `argtypes`."""
    function, name = e.known(callee), getattr(e.known(callee), "__name__", "function")
    for attribute in ("restype", "errcheck"):
        e.program.guards[Binding(function, attribute)] = getattr(function, attribute)
    code = getattr(function.restype, "_type_", "")
    result = NONE if function.restype is None else _C_RESULTS.get(code)

    def call(*values: Node) -> Node:
        if not result or function.errcheck or not all(isinstance(v.type, Scalar) for v in values):
            e.unsupported(
                f"the C function `{name}` can only be called if it takes and gives numbers",
                "call it through `letrec.callback`",
            )
        return call_host(e, function, result, values, raises=(TypeError, ctypes.ArgumentError))

    return e.split_all(args, call)
