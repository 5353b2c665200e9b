"""The routines that all programs share. `loader.RUNTIME` loads them on first use."""

from pathlib import Path

from letrec.native import cpython, linker
from letrec.native.assembly import Module
from letrec.native.loader import Image
from letrec.native.runtime import (
    attributes,
    calls,
    contexts,
    entering,
    geometry,
    ndarrays,
    snapshots,
)
from letrec.native.runtime.structures import SHARED
from letrec.native.target import Target

__all__ = ["attributes", "calls", "geometry", "image", "ndarrays", "snapshots"]


def image() -> Image:
    cpython.check_layouts()
    module = Module(is_runtime=True)
    module.add(contexts.GLOBALS)
    module.add(entering.GLOBALS)
    module.add(Path(__file__).with_name("stack.ll").read_text())
    for routine in SHARED:
        module.require(routine)
    code = linker.assemble(Target("generic"), module.text())
    return Image.of(module, code, "letrec.leaked", *(routine.name for routine in SHARED))
