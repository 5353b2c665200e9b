"""The ten programs as each system runs them best.

A peer's module has `PROGRAMS`, which maps a program's name to a function from its arguments to
`Calls`. That function converts the input, so only letrec's and CPython's times include reading it.
"""

import importlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any


@dataclass(frozen=True)
class Calls:
    value: Callable[[], Any] | None = None
    gradient: Callable[[], tuple[Any, Any]] | None = None
    """The value and the gradient, which in a rewrite is a list of the parameters' leaves."""

    @property
    def main(self) -> Callable[[], Any]:
        call = self.gradient or self.value
        assert call
        return call


@dataclass(frozen=True)
class Peer:
    module: str
    package: str | None = None
    command: str | None = None
    table: str = "PROGRAMS"
    starts_on_first_call: bool = False

    @property
    def missing(self) -> str | None:
        if self.package and not find_spec(self.package):
            return self.package
        return self.command if self.command and not shutil.which(self.command) else None


PEERS = {
    "letrec": Peer("as_written", table="COMPILED", starts_on_first_call=True),
    "C": Peer("in_c", command="cc"),
    "C by level": Peer("in_c", command="cc", table="BY_LEVEL"),
    "JAX": Peer("in_jax", package="jax"),
    "PyTorch": Peer("in_torch", package="torch", starts_on_first_call=True),
    "Numba": Peer("in_numba", package="numba", starts_on_first_call=True),
    "CPython": Peer("as_written"),
}


def programs(peer: str) -> dict[str, Callable[..., Calls]]:
    module = importlib.import_module(f"{__name__}.{PEERS[peer].module}")
    return getattr(module, PEERS[peer].table)


def build(peer: str, name: str, args: tuple[Any, ...]) -> Calls:
    return programs(peer)[name](*args)
