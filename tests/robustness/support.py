"""Measuring the process, and data that several tests use."""

import re
import resource
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

MB = 1 << 20


def status(name):
    """A size from /proc/self/status, in bytes."""
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


@contextmanager
def memory():
    """Afterwards, by how many MB resident memory rose at its `peak`, and has `stayed` up."""
    growth, before = SimpleNamespace(), status("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    yield growth
    growth.peak, growth.stayed = ((status(name) - before) / MB for name in ("VmHWM", "VmRSS"))


def limit_address_space(spare):
    """What `ulimit -v` does, leaving this many bytes beyond what is in use."""
    size = status("VmSize") + spare
    resource.setrlimit(resource.RLIMIT_AS, (size, size))


@dataclass(eq=False, repr=False)
class Link:
    value: float
    next: "Link | None"


def chain(length):
    head = None
    for index in range(length):
        head = Link(float(index), head)
    return head


def total(link):
    result = 0.0
    while link is not None:
        result += link.value
        link = link.next
    return result


@dataclass(frozen=True, eq=False, repr=False)
class Fork:
    left: "Fork | float"
    right: "Fork | float"


def doubled(make, levels=60, leaf=1.5):
    """A value with 2 ** levels paths through it."""
    value = leaf
    for _ in range(levels):
        value = make(value, value)
    return value
