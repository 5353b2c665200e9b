"""The routines that all programs share. `loader.RUNTIME` loads their core on first use."""

from pathlib import Path

from letrec.native import cpython
from letrec.native.assembly import Module
from letrec.native.jit import linker
from letrec.native.jit.loader import Image
from letrec.native.runtime import (
    attributes,
    calls,
    contexts,
    entering,
    geometry,
    ndarrays,
    snapshots,
)
from letrec.native.runtime.structures import CORE, SHARED
from letrec.native.target import Target

__all__ = ["attributes", "calls", "geometry", "image", "ndarrays", "snapshots"]


def image(part: str = CORE) -> Image:
    exports = [routine.name for routine in SHARED[part]]
    module = Module(exports)
    for routine in SHARED[part]:
        module.require(routine)
    if part == CORE:
        cpython.check_layouts()
        module.add(contexts.GLOBALS)
        module.add(entering.GLOBALS)
        module.add(Path(__file__).with_name("stack.ll").read_text())
        exports.append("letrec.leaked")
    code = linker.assemble(Target("generic"), module.text())
    return Image.of(module, code, *exports)
