"""The named tuples that dates give."""

from typing import NamedTuple


class TimeTuple(NamedTuple):
    tm_year: int
    tm_mon: int
    tm_mday: int
    tm_hour: int
    tm_min: int
    tm_sec: int
    tm_wday: int
    tm_yday: int
    tm_isdst: int


class IsoDate(NamedTuple):
    year: int
    week: int
    weekday: int
