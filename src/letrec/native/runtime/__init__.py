"""The routines that all programs share, whoever calls them. Nothing here knows CPython.

Its *host* has room of its own in each context, and a routine that polls call.
"""

from collections.abc import Sequence
from pathlib import Path

from letrec.native.assembly import Module, Routine
from letrec.native.jit import linker
from letrec.native.jit.loader import Image
from letrec.native.runtime import calls, chunks, contexts, cycles, geometry, pieces, rereading
from letrec.native.runtime.structures import CORE, SHARED
from letrec.native.target import Target

__all__ = ["calls", "chunks", "cycles", "geometry", "image", "module_of", "pieces", "rereading"]


def module_of(routines: Sequence[Routine], is_core: bool) -> Module:
    module = Module(routine.name for routine in routines)
    for routine in routines:
        module.require(routine)
    if is_core:
        module.add(contexts.GLOBALS)
        module.add(Path(__file__).with_name("stack.ll").read_text())
    return module


def image(part: str, *counters: str) -> Image:
    """A part, with the routines that a host has added to it and the global `counters` it wants."""
    module = module_of(SHARED[part], part == CORE)
    for name in counters:
        module.add(f"@{name} = global i64 0")
    code = linker.assemble(Target("generic"), module.text())
    return Image.of(module, code, *(routine.name for routine in SHARED[part]), *counters)
