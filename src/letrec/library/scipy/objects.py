"""What stands in for the objects of SciPy that compiled code only evaluates."""

from typing import Any

from letrec.host.reflection import stored_attributes
from letrec.host.standins import StandIn
from letrec.library.registry import imitates


class Frozen(StandIn):
    is_plain = True
    is_immutable = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "stands_for" in vars(cls):
            imitates(cls.stands_for)(cls)


def become(target: Any, made: Any) -> None:
    """Fill a blank object from one that SciPy has made."""
    for name, value in vars(stored_attributes(made)).items():
        setattr(target, name, value)
