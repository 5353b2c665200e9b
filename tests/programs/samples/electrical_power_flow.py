"""Losses along a radial feeder, by backward and forward sweeps with phasors."""

import cmath
from dataclasses import dataclass


@dataclass
class Bus:
    load: complex
    impedance: complex
    voltage: complex = 1 + 0j


def main(loads, resistance):
    buses = [Bus(cmath.rect(p, 0.3), complex(resistance, 0.02)) for p in loads]
    for _ in range(5):
        currents = [(bus.load / bus.voltage).conjugate() for bus in buses]
        for i in range(len(buses) - 2, -1, -1):
            currents[i] += currents[i + 1]
        v = 1
        for bus, current in zip(buses, currents, strict=True):
            bus.voltage = v = v - bus.impedance * current
    return sum(abs(i) ** 2 * bus.impedance.real for i, bus in zip(currents, buses, strict=True))


def inputs():
    return [([0.3, 0.5, 0.2], 0.01)]


WRT = (0, 1)
