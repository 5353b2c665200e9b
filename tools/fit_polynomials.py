"""Writes the coefficients of the vector functions: `python tools/fit_polynomials.py`.

Each polynomial is the shortest whose weighted error is small enough. Least squares at Chebyshev's
nodes comes within a bit of the best fit. The coefficients are rounded one at a time, lowest first,
so that the others make up for each rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.dps = 120
OUTPUT = Path(__file__).parents[1] / "src/letrec/native/lowering/vector_math/coefficients.py"
NODES = 96


@dataclass
class Fit:
    """`weight` turns an error of the polynomial into a relative error of the final result."""

    function: Callable[[Any], Any]
    weight: Callable[[Any], Any]
    low: float
    high: float
    tolerance: float
    """In units of the machine epsilon."""


def odd(function: Callable[[Any], Any], reach: float, tolerance: float) -> Fit:
    """P such that function(x) = x + x z P(z), where z = x²."""
    return Fit(
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z, lambda z: z, 0, reach**2, tolerance
    )


def fits(dtype: type[np.floating[Any]]) -> dict[str, Fit]:
    is_single = dtype is np.float32
    angle = np.pi / 4 * (1.06 if is_single else 1.001)  # a large angle's quadrant is rounded
    ratio = 0.1716  # (√2 - 1) / (√2 + 1)
    pole, erf_end, erfc_end = (2, 4, 10.1) if is_single else (4, 6, 27.3)
    artanh = odd(mp.atanh, ratio, 0.05)

    def scaled_erfc(t: Any) -> Any:
        x = pole * (1 + t) / (1 - t)
        return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1

    def erfc_weight(t: Any) -> Any:
        return mp.erfc(1 + t) + np.finfo(dtype).eps.item() * 8

    return {
        "EXP": Fit(lambda r: (mp.expm1(r) - r) / r**2, abs, -0.347, 0.347, 0.15),
        "ARTANH": artanh,
        "LONG_ARTANH": Fit(
            lambda z: (artanh.function(z) - mp.mpf(1) / 3) / z,
            lambda z: z * z,
            0,
            ratio**2,
            2.0 ** (-10 if is_single else -13),
        ),
        "SINE": odd(mp.sin, angle, 0.15),
        "COSINE": Fit(lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z, 0, angle**2, 0.1),
        "ARCTAN": odd(mp.atan, 0.5, 0.2),
        "ARCSIN": odd(mp.asin, 0.5, 0.15),
        "CBRT": Fit(
            lambda f: mp.cbrt(1 + f), lambda f: 1, -0.293, 0.415, 2.0 ** (13 if is_single else 32)
        ),
        "ERF": Fit(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: 1, 0, 1, 0.25),
        "LOG_ERFC": Fit(lambda t: mp.log(mp.erfc(1 + t)), erfc_weight, 0, erf_end - 1, 0.2),
        "SCALED_ERFC": Fit(
            scaled_erfc, lambda t: 1, -1, (erfc_end - pole) / (erfc_end + pole), 0.15
        ),
    }


def coefficients(fit: Fit, dtype: type[np.floating[Any]]) -> list[float]:
    middle, radius = (fit.high + fit.low) / 2, (fit.high - fit.low) / 2
    nodes = [middle + radius * mp.cospi(mp.mpf(2 * k + 1) / (2 * NODES)) for k in range(NODES)]
    wanted = mp.matrix([fit.weight(x) * fit.function(x) for x in nodes])
    for terms in range(2, 30):
        powers = mp.matrix([[fit.weight(x) * x**k for k in range(terms)] for x in nodes])
        gram, found, error = powers.T * powers, [], wanted
        for k in range(terms):
            best = mp.lu_solve(gram[k:, k:], powers[:, k:].T * error)[0]
            found.append(dtype(float(best)))
            error = error - powers[:, k] * float(found[-1])
        if mp.norm(error, mp.inf) < fit.tolerance * float(np.finfo(dtype).eps):
            return [float(str(coefficient)) for coefficient in found]
    raise ArithmeticError("no polynomial is close enough")


def main() -> None:
    lines = ['"""Written by `tools/fit_polynomials.py`. The constant term comes first."""', ""]
    lines += ["from letrec.native.assembly import F32, F64", "", "# fmt: off"]
    for name in fits(np.float64):
        lines.append(f"{name} = {{")
        for key, dtype in ("F32", np.float32), ("F64", np.float64):
            found, across = coefficients(fits(dtype)[name], dtype), 6 if key == "F32" else 3
            rows = [str(found[at : at + across])[1:-1] for at in range(0, len(found), across)]
            lines.append(f"    {key}: (" + ",\n          ".join(rows) + "),")
        lines.append("}")
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
