"""What stands in for the objects of SciPy that compiled code only evaluates."""

from letrec.host.standins import StandIn


class Frozen(StandIn):
    is_plain = True
    is_immutable = True
