"""`import` inside a function, and the context managers that are not the user's own."""

import importlib
import sys
from contextlib import suppress
from importlib.util import resolve_name
from typing import NoReturn

from letrec.frontend import ops
from letrec.host.bindings import LoadedModule
from letrec.infer.classes import class_of
from letrec.infer.interface import Context, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.library.python.contexts import Inert
from letrec.library.registry import takes_unions
from letrec.semantics.attributes import refuse_opaque


@rule(ops.IMPORT)
def _import(e: Context, path: Node, package: Node, name: Node | None = None) -> Node:
    """The module is imported while compiling, which is sooner than CPython would."""

    def fail(cls: type[ImportError], message: str) -> NoReturn:
        e.program.unrepeatable = f"an import failed: {message}"
        e.invalid(cls, message, certain=True)

    try:
        module = importlib.import_module(e.known(path), e.known(package))
    except ImportError as error:
        fail(type(error), str(error))
    if name and not hasattr(module, wanted := e.known(name)):
        with suppress(ModuleNotFoundError):
            importlib.import_module(f"{module.__name__}.{wanted}")
        if not hasattr(module, wanted):
            fail(ImportError, f"cannot import name '{wanted}' from '{module.__name__}'")
    absolute = resolve_name(e.known(path), e.known(package))
    e.program.assumed[LoadedModule(sys, absolute)] = None
    return constant(module)


@rule(ops.IS_WATCHFUL)
@takes_unions
def _is_watchful(e: Context, manager: Node) -> Node:
    def watchful(manager: Node) -> None:
        refuse_opaque(e, manager)
        if not hasattr(class_of(manager.type), "__exit__"):
            e.invalid(TypeError, f"{manager.type} is not a context manager", certain=True)

    e.split(manager, watchful)
    return constant(any(class_of(member) is not Inert for member in manager.type.members))
