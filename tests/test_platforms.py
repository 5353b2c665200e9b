"""A platform that is not supported is named at import."""

import os
import platform
import runpy
import sys
from types import SimpleNamespace

import pytest
from scripts import in_fresh_process

from letrec import platforms


@pytest.mark.parametrize(
    ("holder", "name", "value", "reason"),
    [
        (sys, "platform", "win32", "Windows"),
        (sys, "implementation", SimpleNamespace(name="pypy"), "PyPy"),
        (sys, "maxsize", 2**31 - 1, "32-bit"),
        (platform, "machine", lambda: "riscv64", "riscv64"),
        (os, "register_at_fork", None, "register_at_fork"),
    ],
)
def test_an_import_that_cannot_work(holder, name, value, reason):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ImportError, match=reason):
        patch.setattr(holder, name, value) if value else patch.delattr(holder, name)
        runpy.run_path(platforms.__file__)


def test_a_free_threaded_build_is_named_by_the_import_and_by_a_call():
    script = """if True:
        import sys, warnings, numpy
        sys.abiflags = "t"
        with warnings.catch_warnings(record=True) as given:
            import letrec
        print(given[0].message)
        try:
            letrec.jit(abs)(1.0)
        except letrec.CompileError as error:
            print(error.message)
    """
    warning, error = in_fresh_process(script).splitlines()
    assert warning == error and "free-threaded" in error
