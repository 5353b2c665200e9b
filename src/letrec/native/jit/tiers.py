"""The first tier: code that LLVM makes in an eighth of the time, and what makes it again properly.

Both tiers come from one text. That leaves LLVM no choice of rounding, so they give the same bits.
"""

from letrec.dataclass import dataclass
from letrec.native.jit import linker
from letrec.native.jit.linker import Effort
from letrec.native.target import Target

_SECONDS_PER_CHARACTER = 1e-6
"""Roughly what optimised code costs."""
_LEAST_SAVING = 0.05
"""Seconds. A program that would save less is optimised at once."""


@dataclass(frozen=True)
class Deferred:
    """The optimisation that quick code has put off.

    `source` has the parts of the program, each after a digit for its effort, with nulls between.
    """

    source: bytes
    target: Target
    seconds: float
    may_restart: bool
    """Whether a call can be dropped half way. If not, nothing that repeats is quick code."""

    def assemble(self) -> bytes:
        texts = self.source.decode().split("\0")
        return linker.compile_parts(self.target, [(x[1:], Effort(int(x[0]))) for x in texts])


def assemble_quickly(
    target: Target, kernels: str, program: str, may_restart: bool
) -> tuple[bytes, Deferred | None]:
    """Like `linker.assemble`. A part that is in the cache optimised is taken from there."""
    from letrec.native.jit.parts import repeats

    own = linker.parts_of_program(program)
    parts = [*own, *linker.parts_of_kernels(target, kernels)]
    chosen = parts if may_restart else [] if repeats(program) else own
    quick = {part for part in chosen if not linker.is_kept(target, part)}
    seconds = sum(len(text) for text, _ in quick) * _SECONDS_PER_CHARACTER
    if seconds <= _LEAST_SAVING:
        return linker.compile_parts(target, parts), None
    first = [(part[0], Effort.QUICK) if part in quick else part for part in parts]
    source = "\0".join(f"{effort}{text}" for text, effort in parts).encode()
    return linker.compile_parts(target, first), Deferred(source, target, seconds, may_restart)
