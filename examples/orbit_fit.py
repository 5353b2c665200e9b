"""Find a satellite's orbit from noisy ranges to two ground stations, through the `sgp4` package.

The package is used as it is published. letrec differentiates its Python propagator.
"""

import math
from dataclasses import astuple, dataclass, fields

import fitting
import numpy as np
from scipy import optimize
from sgp4.model import WGS72, Satrec

import letrec

EPOCH, DRAG = 27000.5, 2e-5  # in days since 1950, and per Earth radius
MINUTES, NOISE = 300.0, 0.05  # the noise is in kilometres
EARTH_RADIUS, EARTH_SPIN = 6378.135, 4.37527e-3  # in kilometres, and radians a minute
STATIONS = ((0.9, 0.2), (-0.5, 2.4))  # latitudes and longitudes


@dataclass(frozen=True)
class Orbit:
    """Mean elements, with the angles in radians."""

    eccentricity: float
    perigee: float
    inclination: float
    anomaly: float
    revolutions_a_day: float
    node: float


TRUTH = Orbit(0.0512, 1.1, 0.9006, 2.3, 13.5, 4.2)
GUESS = Orbit(0.04, 1.05, 0.88, 2.33, 13.48, 4.18)


def ranges(orbit: Orbit, minutes: np.ndarray) -> np.ndarray:
    """From each station, as if the Earth were a sphere that hid nothing."""
    satellite, motion = Satrec(), orbit.revolutions_a_day * math.tau / 1440
    shape = orbit.eccentricity, orbit.perigee, orbit.inclination, orbit.anomaly
    satellite.sgp4init(WGS72, "i", 1, EPOCH, DRAG, 0.0, 0.0, *shape, motion, orbit.node)
    found = np.empty((len(minutes), len(STATIONS)))
    for row, minute in enumerate(minutes):
        error, position, _ = satellite.sgp4_tsince(float(minute))
        if error:
            raise ValueError(satellite.error_message)
        for column, (latitude, longitude) in enumerate(STATIONS):
            angle, across = longitude + EARTH_SPIN * minute, math.cos(latitude)
            up = across * math.cos(angle), across * math.sin(angle), math.sin(latitude)
            found[row, column] = np.linalg.norm(np.array(position) - EARTH_RADIUS * np.array(up))
    return found


def fit(minutes: np.ndarray, measured: np.ndarray) -> Orbit:
    start, unravel = letrec.ravel(GUESS)

    def residuals(x: np.ndarray) -> np.ndarray:
        return (ranges(unravel(x), minutes) - measured).ravel()

    return unravel(optimize.least_squares(residuals, start, letrec.jacfwd(residuals)).x)


def main(argv: list[str] | None = None) -> None:
    args = fitting.parse(__doc__, argv, ranges=200)
    minutes = np.linspace(0, MINUTES, args.ranges)
    measured = np.random.default_rng(args.seed).normal(ranges(TRUTH, minutes), NOISE)

    found = fit(minutes, measured)
    fitting.tabulate((f.name for f in fields(Orbit)), astuple(TRUTH), astuple(found))
    if args.plot:
        with fitting.figure(args.plot) as axes:
            axes.plot(minutes, measured - ranges(found, minutes), ".", label=["north", "south"])
            axes.set(xlabel="minute", ylabel="km", title="Measured ranges, less the fitted ones")
            axes.legend()


if __name__ == "__main__":
    main()
