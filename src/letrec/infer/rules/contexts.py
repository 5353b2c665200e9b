"""`import` inside a function, and the context managers that are not the user's own."""

import importlib
from contextlib import suppress

from letrec.frontend import ops
from letrec.infer.calls import Caller, rule
from letrec.infer.classes import class_of
from letrec.infer.rules.attributes import refuse_opaque
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.library.contexts import Inert
from letrec.library.registry import takes_unions


@rule(ops.IMPORT)
def _import(e: Caller, path: Node, package: Node, name: Node | None = None) -> Node:
    """The module is imported while compiling, which is sooner than CPython would."""
    try:
        module = importlib.import_module(e.known(path), e.known(package))
    except ImportError as error:
        e.invalid(type(error), str(error))
    if name and not hasattr(module, wanted := e.known(name)):
        with suppress(ModuleNotFoundError):
            importlib.import_module(f"{module.__name__}.{wanted}")
        if not hasattr(module, wanted):
            e.invalid(ImportError, f"cannot import name '{wanted}' from '{module.__name__}'")
    return constant(module)


@rule(ops.IS_WATCHFUL)
@takes_unions
def _is_watchful(e: Caller, manager: Node) -> Node:
    def watchful(manager: Node) -> None:
        refuse_opaque(e, manager)
        if not hasattr(class_of(manager.type), "__exit__"):
            e.invalid(TypeError, f"{manager.type} is not a context manager")

    e.split(manager, watchful)
    return constant(any(class_of(member) is not Inert for member in manager.type.members))
