"""Dates, times and durations as the values that compiled code holds them by."""

from datetime import date, datetime, time, timedelta
from typing import Any

from letrec.errors import Unsupported

_DAY = "year", "month", "day"
_CLOCK = "hour", "minute", "second", "microsecond", "tzinfo", "fold"
FIELDS: dict[Any, tuple[str, ...]] = {
    date: _DAY,
    datetime: _DAY + _CLOCK,
    time: _CLOCK,
    timedelta: ("days", "seconds", "microseconds"),
}


def from_fields(cls: type, *values: Any) -> Any:
    return cls(**dict(zip(FIELDS[cls], values, strict=True)))


def call_method(name: str, zone: Any, receiver: Any, /, *args: Any, **named: Any) -> Any:
    """The time zone is part of a type, so the result must have the one that was foreseen."""
    result = getattr(receiver, name)(*args, **named) if name else receiver(*args, **named)
    if getattr(result, "tzinfo", None) is not zone:
        hint = "pass a time zone that was made outside compiled code"
        raise Unsupported(f"`{name}` has made a time zone, which is not supported", hint=hint)
    return tuple(result) if isinstance(result, tuple) else result
