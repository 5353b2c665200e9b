"""What a variable or attribute holds before it is assigned."""

from enum import Enum
from typing import Any


class _Unbound(Enum):
    UNBOUND = "unbound"

    def __repr__(self) -> str:
        return "unbound"


MISSING: Any = _Unbound.UNBOUND
