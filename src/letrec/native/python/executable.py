"""A compiled entry as data, and the builtin function that is made of it."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.host.failures import Failure
from letrec.native.capi import MethodDefinition
from letrec.native.jit.loader import RUNTIME, Image
from letrec.native.jit.tiers import Deferred

DEADLINE = "letrec.deadline"
"""A word that each call copies to its context, once it has read its arguments."""


@dataclass(frozen=True)
class FailureSite:
    """A place that makes exceptions.

    Each word of the `payload` is a Python object (None), or a number of a dtype that is either
    Python's (True) or NumPy's.
    """

    failure: Failure
    payload: tuple[tuple[str, bool] | None, ...]
    position: Position | None


@dataclass(frozen=True)
class Explainer:
    """Makes the Python exception for a native one, given the address of its site number."""

    sites: tuple[tuple[int, FailureSite], ...]
    """Each with its number. The disk cache has no recipe for a dict."""

    @cached_property
    def _by_number(self) -> dict[int, FailureSite]:
        return dict(self.sites)

    def __call__(self, address: int) -> BaseException:
        site = self._by_number[ctypes.c_int64.from_address(address).value]
        payload = [_decode(address + 8 * i, word) for i, word in enumerate(site.payload, 1)]
        return site.failure.exception(payload, site.position)


@dataclass(frozen=True)
class Executable:
    """An image whose one export is a `METH_FASTCALL` function. Only quick code has `deferred`."""

    image: Image
    explain: Explainer
    deferred: Deferred | None = None

    def load(self) -> Callable[..., Any]:
        owner = Loaded(self)
        return owner.definition.bind(owner)  # type: ignore[no-any-return]

    def optimised(self) -> "Executable":
        assert self.deferred
        return Executable(replace(self.image, code=self.deferred.assemble()), self.explain)


class Loaded:
    """The `self` of a builtin function. It keeps alive the code and the objects that code names."""

    def __init__(self, executable: Executable) -> None:
        self.executable, self.deadline = executable, ctypes.c_int64()
        imports = {**RUNTIME.addresses(), DEADLINE: ctypes.addressof(self.deadline)}
        self.library = executable.image.link(imports)
        self.definition = MethodDefinition(self.library.addresses[executable.image.exports[0]])

    def __call__(self, address: int) -> BaseException:
        return self.executable.explain(address)


def _decode(address: int, word: tuple[str, bool] | None) -> Any:
    if word is None:
        return ctypes.py_object.from_address(address).value
    dtype, is_pythons = word
    number = np.frombuffer(ctypes.string_at(address, np.dtype(dtype).itemsize), dtype)[0]
    return number.item() if is_pythons else number
