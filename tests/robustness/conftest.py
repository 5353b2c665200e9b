"""Each test here runs in a fork, where it may crash, hang or change the limits of its process."""

import faulthandler
import inspect
import os
import signal
import sys
import traceback
import warnings

import pytest

import letrec

CPU_SECONDS, WALL_SECONDS = 60, 600


def warm(x):
    return x + 1


def run_in_child(test, args, report):
    import resource

    try:
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        faulthandler.enable(report)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(WALL_SECONDS)
        leaked = letrec.live_objects()
        test(**args)
        assert letrec.live_objects() == leaked
        os._exit(0)
    except BaseException:
        report.write(traceback.format_exc())
        report.flush()
    finally:
        os._exit(1)


def pytest_pyfunc_call(pyfuncitem):
    if sys.platform != "linux":
        pytest.skip("memory is measured through /proc")
    letrec.jit(warm)(1)  # so that the children inherit the compiler and the runtime
    test = pyfuncitem.obj
    args = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore"):  # about the threads of pytest-xdist
        child = os.fork()
    if child == 0:
        run_in_child(test, args, open(writing, "w"))  # noqa: SIM115
    os.close(writing)
    with open(reading) as report:
        text = report.read()
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        pytest.fail(f"{signal.strsignal(-code)}\n{text}" if code < 0 else text, pytrace=False)
    return True
