"""What stands in for the objects of SciPy that compiled code only evaluates."""

from typing import Any

from letrec.host.reflection import stored_attributes
from letrec.host.standins import StandIn


class Frozen(StandIn):
    is_plain = True
    is_immutable = True


def become(target: Any, made: Any) -> None:
    """Fill a blank object from one that SciPy has made."""
    for name, value in vars(stored_attributes(made)).items():
        setattr(target, name, value)
