"""The length of a flight on a sphere, with a charge for sharp turns."""

from itertools import pairwise
from math import asin, atan2, cos, degrees, radians, sin, sqrt

EARTH = 6371


def leg(a, b):
    lat1, lon1, lat2, lon2 = map(radians, (*a, *b))
    h = sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2
    north = cos(lat1) * sin(lat2) - sin(lat1) * cos(lat2) * cos(lon2 - lon1)
    return 2 * EARTH * asin(sqrt(h)), degrees(atan2(sin(lon2 - lon1) * cos(lat2), north)) % 360


def main(waypoints):
    lengths, bearings = zip(*[leg(a, b) for a, b in pairwise(waypoints)], strict=True)
    turns = [abs((b - a + 180) % 360 - 180) for a, b in pairwise(bearings)]
    return sum(lengths) + sum(turn for turn in turns if turn > 20)


def inputs():
    return [([(51.5, -0.1), (48.9, 2.4), (41.9, 12.5), (52.5, 13.4)],)]


WRT = (0,)
