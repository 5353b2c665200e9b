"""The depth of calls that have become jumps. It also counts their work."""

from letrec.ir.nodes import Apply
from letrec.native.assembly import Code
from letrec.native.layout import Words
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import calls
from letrec.primitives.depth import DEEPEN, SURFACE

_SMALLEST_FRAME = 16
_FRAMES_PER_CHECK = 256


@lowers(DEEPEN)
def deepen(f: Code, unit: Unit, node: Apply, frames: Words) -> None:
    with f.when((frames[0] & _FRAMES_PER_CHECK - 1).eq(0)):
        calls.require_stack(f, frames[0] * _SMALLEST_FRAME)
        calls.spend(f, _FRAMES_PER_CHECK)


@lowers(SURFACE)
def surface(f: Code, unit: Unit, node: Apply, frames: Words) -> None:
    calls.spend(f, frames[0] & _FRAMES_PER_CHECK - 1)
