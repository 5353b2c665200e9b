"""The platforms that letrec runs on. Importing this module on any other says why it does not."""

import os
import platform
import sys
import warnings

_NEEDS = "it needs 64-bit CPython with the GIL, on x86-64 or arm64, under Linux or macOS"


def _obstacle() -> str | None:
    """What keeps letrec from being imported at all."""
    if sys.implementation.name != "cpython":
        return "PyPy" if sys.implementation.name == "pypy" else sys.implementation.name
    if sys.platform not in ("linux", "darwin"):
        return "Windows, except inside WSL" if sys.platform == "win32" else sys.platform
    if not hasattr(os, "register_at_fork"):
        return "a platform without `os.register_at_fork`, such as Windows"
    if sys.maxsize < 2**32:
        return "a 32-bit Python"
    if platform.machine() not in ("x86_64", "aarch64", "arm64"):
        return f"the processor {platform.machine()}"
    if sys.platform == "linux" and platform.libc_ver()[0] != "glibc":
        return "a Linux without glibc"
    return None


if _reason := _obstacle():
    raise ImportError(f"letrec does not run on {_reason}: {_NEEDS}")

NO_MACHINE_CODE = (
    f"letrec cannot make machine code on a free-threaded build of Python: {_NEEDS}"
    if "t" in sys.abiflags
    else None
)
"""Why only the interpreter works here, if that is so."""

if NO_MACHINE_CODE:
    warnings.warn(NO_MACHINE_CODE, RuntimeWarning, stacklevel=3)
