"""Finds the line whose slope has made a derivative infinite or NaN.

Under `np.errstate(...="raise")`, such a slope is noted in its operation's row of a log, and becomes
a NaN that has the number of that row in its spare bits. Arithmetic hands those bits on, so a NaN
that arrives in the derivative says where it came from, and one that is discarded does no harm.
"""

import math
from functools import cache
from hashlib import sha256
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.host.failures import locate

ROWS, COLUMNS = 2**16, 8
"""A row has the last such slope and its operands. Row 0 starts with the `switch`."""
NAN, SHIFT = 0x7FF8 << 48, 29
"""The number of a row lies where a conversion to float32 keeps it."""

_rows: dict[str, int] = {}
_sites: dict[int, "Site"] = {}


@cache
def _log() -> np.ndarray:
    return np.zeros((ROWS, COLUMNS))


def address_of_log() -> int:
    return _log().ctypes.data


def switch() -> np.ndarray:
    """While this holds zero, slopes stay as they are. Where threads differ, the last one wins."""
    return _log()[0, :1]


def _row_of(x: Any) -> Any:
    return np.where(np.isnan(x), np.asarray(x, float).view(np.int64) >> SHIFT & ROWS - 1, 0)


@dataclass(frozen=True, eq=False, repr=False)
class Site:
    """An operation whose slope is watched."""

    name: str
    arity: int
    position: Position | None

    @property
    def digest(self) -> str:
        frames = self.position.frames if self.position else ()
        return sha256(ascii((self.name, self.arity, self.position, frames)).encode()).hexdigest()

    def row(self) -> int:
        row = _rows.setdefault(self.digest, len(_rows) % (ROWS - 1) + 1)
        _sites[row] = self
        return row

    def derivative(self) -> tuple[int, ...]:
        return 1, *[0] * self.arity

    def __call__(self, *values: Any) -> Any:
        """The first of the values, but for its elements that have just ceased to be finite."""
        slope, *operands = map(np.array, np.broadcast_arrays(*values))
        if switch()[0] and (faulty := ~np.isfinite(slope) & (_row_of(slope) == 0)).any():
            row = self.row()
            _log()[row, : 1 + self.arity] = [x[faulty][-1] for x in (slope, *operands)]
            slope[faulty] = np.int64(NAN | row << SHIFT).view(float)
        return slope[()]

    def __repr__(self) -> str:
        return self.name


def raise_for(floats: np.ndarray) -> None:
    """Blames the slope behind one of these floats, which are not all finite."""
    rows = _row_of(floats)
    if not len(rows := rows[(rows != 0) & (_log()[rows, 0] != 0)]):  # a NaN may bring its own bits
        raise FloatingPointError("this derivative is infinite or NaN")
    site, (slope, *operands) = _sites[rows[0]], _log()[rows[0]].tolist()
    at = ", ".join(map(repr, operands[: site.arity]))
    state = "NaN" if math.isnan(slope) else "infinite"
    slope_of = f"the slope of `{site.name}`" if site.name else "a slope"
    message = f"{slope_of} at ({at}) makes this derivative {state}"
    raise locate(FloatingPointError(message), site.position)
