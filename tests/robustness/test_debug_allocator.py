"""The debug allocator finds faults that are put in on purpose, and none in real programs."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest
from native.support import program
from robustness.allocating import call_back, check_churn, make_cycles, spell

import letrec
from letrec import settings
from letrec.ir.builder import constant
from letrec.ir.types import INT, Array
from letrec.native.jit.loader import RUNTIME
from letrec.primitives.array import LOAD, STORE, ZEROS
from letrec.transforms.ownership import RELEASE, RETAIN


def faulty(fault):
    def body(b, index):
        array = b.emit(ZEROS, constant(4), type=Array(np.float64, 1))
        b.emit(STORE, array, index, constant(1.0))
        if fault:
            b.emit(fault, array)
        return b.emit(LOAD, array, constant(0))

    return program([INT], body)


def test_it_finds_a_leak_a_release_too_many_and_an_overrun():
    settings.current.allocator = settings.Allocator.DEBUG
    assert faulty(None)(0) == 1
    with pytest.raises(SystemError, match="past a block's end"):
        faulty(None)(4)
    with pytest.raises(SystemError, match="freed object"):
        faulty(RELEASE)(0)
    leaked = letrec.live_objects()
    with pytest.raises(SystemError, match="wrong count"):
        faulty(RETAIN)(0)
    assert letrec.live_objects() == leaked + 1
    ctypes.c_int64.from_address(RUNTIME.address("letrec.leaked")).value = leaked


def test_it_finds_nothing_wrong_with_the_collector_or_with_calls_out():
    settings.current.allocator = settings.Allocator.DEBUG
    check_churn()
    for kind in range(3):
        assert letrec.jit(make_cycles)(99, kind) == make_cycles(99, kind)
    assert letrec.jit(spell)(500) == spell(500)
    assert letrec.jit(call_back)(5) == (6, 2)


@pytest.mark.parametrize(("name", "said"), [("debug", "DEBUG"), ("dbeug", "LETREC_MALLOC must be")])
def test_an_environment_variable_chooses_it(name, said):
    script = "import letrec.settings as s; print(s.Allocator(s.current.allocator).name)"
    command = [sys.executable, "-c", script]
    environment = os.environ | {"LETREC_MALLOC": name}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert said in (done.stdout + done.stderr).splitlines()[-1]
