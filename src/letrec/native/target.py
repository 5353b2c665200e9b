"""The processor that code is made for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from letrec.host.entry import Entry


@dataclass(frozen=True)
class Target:
    """A CPU of the host's architecture, by LLVM's name, and features such as `"+avx2,+fma"`.

    The default is the host with all that it has. Code runs in this process, so it never uses a
    feature that the host lacks, and asking for one is a `ValueError`.
    """

    cpu: str = "host"
    features: str = ""

    def _compile(self, entry: Entry) -> Callable[..., Any]:
        """How the interpreter, which lies below this package, gets machine code."""
        from letrec.native import compile_entry

        return compile_entry(entry, self)
