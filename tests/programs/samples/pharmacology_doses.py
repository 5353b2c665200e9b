"""Drug concentration after a schedule of oral and intravenous doses."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto


class Route(Enum):
    ORAL = auto()
    IV = auto()


@dataclass(order=True)
class Dose:
    hour: int
    amount: float = field(compare=False)
    route: Route = field(default=Route.ORAL, compare=False)


def concentration(t, dose, *, ka, ke, volume):
    t -= dose.hour
    if t < 0:
        return 0
    if dose.route is Route.IV:
        return dose.amount / volume * math.exp(-ke * t)
    return dose.amount * ka / (volume * (ka - ke)) * (math.exp(-ke * t) - math.exp(-ka * t))


def main(patient, doses):
    last = max(doses).hour
    levels = [sum(concentration(t, d, **patient) for d in doses) for t in range(last + 6)]
    return max(levels) - min(levels[last:])


def inputs():
    doses = [Dose(8, 100.0), Dose(0, 50.0, Route.IV), Dose(4, 80.0)]
    return [({"ka": 1.1, "ke": 0.2, "volume": 30.0}, doses)]


WRT = (0, 1)
