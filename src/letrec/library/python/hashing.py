"""Python's hashes, to the bit, since they decide the order of a set."""

import math
import sys
from typing import Any

import numpy as np

from letrec.frontend.ops import Intrinsic
from letrec.library.intrinsics import primitive
from letrec.library.registry import outlined
from letrec.primitives.scalar import ADD, LEFT_SHIFT, MULTIPLY

hash_of = Intrinsic("hash")
"""`(key)`: an int that equal keys share."""

_BITS = 61
_MODULUS = sys.hash_info.modulus
_INFINITY, _IMAGINARY = sys.hash_info.inf, sys.hash_info.imag
# The primes of xxHash, read as signed.
_PRIME_1, _PRIME_2, _PRIME_5 = -7046029288634856825, -4417276706812531889, 2870177450012600261


def wrapped(factor: int, other: int, offset: int) -> int:
    """`factor * other + offset` in 64 bits."""
    return primitive(ADD, None, primitive(MULTIPLY, None, factor, other), offset)


def _left(bits: int, count: int) -> int:
    return primitive(LEFT_SHIFT, None, bits, count)


def right(bits: int, count: int) -> int:
    """A shift that reads the bits as unsigned."""
    return bits >> count & wrapped(_left(1, 64 - count), 1, -1)


def hash_integer(number: int) -> int:
    if not -_MODULUS < number < _MODULUS:
        number %= _MODULUS if number > 0 else -_MODULUS
    return -2 if number == -1 else number


def hash_number(number: Any) -> int:
    if isinstance(number, (float, np.floating)):
        return _hash_real(float(number))
    return hash_integer(int(number % _MODULUS if isinstance(number, np.uint64) else number))


@outlined
def _hash_real(real: float) -> int:
    if not math.isfinite(real):
        return 0 if math.isnan(real) else _INFINITY if real > 0 else -_INFINITY
    if abs(real) < 2.0**62 and real == np.floor(real):
        return hash_integer(int(real))
    fraction, exponent = math.frexp(abs(real))
    # Modulo a Mersenne prime, a power of two is a rotation.
    digits, turn = int(fraction * 2.0**53), (exponent - 53) % _BITS
    size = _left(digits, turn) & _MODULUS | digits >> _BITS - turn
    return hash_integer(size if real > 0 else -size)


def hash_complex(number: Any) -> int:
    mixed = wrapped(hash_number(number.imag), _IMAGINARY, hash_number(number.real))
    return -2 if mixed == -1 else mixed


def hash_items(items: Any) -> int:
    mixed = _PRIME_5
    for item in items:
        mixed = wrapped(hash_of(item), _PRIME_2, mixed)
        mixed = wrapped(_left(mixed, 31) | right(mixed, 33), _PRIME_1, 0)
    return wrapped(mixed, 1, len(items) ^ _PRIME_5 ^ 3527539)


@outlined
def hash_unordered(keys: Any) -> int:
    mixed = wrapped(len(keys) + 1, 1927868237, 0)
    for key in keys:
        bits = hash_of(key)
        mixed ^= wrapped(bits ^ 89869747 ^ _left(bits, 16), 3644798167, 0)
    return wrapped(mixed ^ right(mixed, 11) ^ right(mixed, 25), 69069, 907133923)
