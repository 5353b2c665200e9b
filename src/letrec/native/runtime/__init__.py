"""The routines that all programs share. They are compiled once per process, on first use."""

import ctypes
from functools import cache
from importlib import resources

from letrec.native import cpython, linker
from letrec.native.assembly import Module
from letrec.native.runtime import calls, geometry
from letrec.native.runtime.structures import SHARED
from letrec.native.target import Target

__all__ = ["calls", "geometry", "leaked_objects", "load"]

_pinned: list[object] = []


@cache
def _runtime() -> dict[str, int]:
    cpython.check_layouts()
    module = Module(is_runtime=True)
    module.add(calls.GLOBALS)
    module.add(resources.files(__name__).joinpath("stack.ll").read_text())
    for routine in SHARED:
        module.require(routine)
    code = linker.assemble(Target("generic"), module.text())
    exports = ["letrec.leaked", *(routine.name for routine in SHARED)]
    library = linker.Library(code, module.symbols, exports)
    library.pin()
    _pinned.append(module.objects)
    return library.addresses


def load(code: bytes, symbols: dict[str, int], export: str) -> linker.Library:
    """Link object code against the runtime."""
    return linker.Library(code, _runtime() | symbols, [export])


def leaked_objects() -> int:
    """How many objects calls have left behind that no cycle accounts for."""
    if not _runtime.cache_info().currsize:
        return 0
    return ctypes.c_int64.from_address(_runtime()["letrec.leaked"]).value
