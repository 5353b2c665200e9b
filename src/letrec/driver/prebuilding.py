"""Compiles the runtime and the stock kernels into letrec's package, so that a first call need not.

An install runs `python -m letrec.driver.prebuilding`. The files are entries of the cache, so one
that no longer fits is just not found. A library's object file goes by its LLVM text, and still
serves when only NumPy's version or another part of letrec has changed.
"""

import os
import shutil
import tempfile
from itertools import chain, product
from pathlib import Path

import numpy as np

from letrec.driver.compiled import Compiled
from letrec.native.jit import linker
from letrec.native.jit.loader import RUNTIME
from letrec.native.lowering.stock import stock_kernels
from letrec.native.products.guarded import guarded_routine
from letrec.native.products.plain import product_routine
from letrec.native.python import call_table
from letrec.native.python.forwarding import call_offset
from letrec.native.runtime.structures import SHARED
from letrec.native.target import Target


def prebuild(destination: Path) -> None:
    """For a process that has loaded no library yet."""
    shutil.rmtree(destination, ignore_errors=True)
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(LETREC_CACHE_DIR=cache, LETREC_CACHE_MB="100")
        RUNTIME.addresses()
        call_table.routines(call_offset(Compiled))
        kinds = product((product_routine, guarded_routine), ("float32", "float64"))
        products = [routine(np.dtype(dtype), Target()) for routine, dtype in kinds]
        for routine in [*products, *chain.from_iterable(SHARED.values())]:
            if routine.address:
                routine.address()
        linker.assemble_singly(Target(), stock_kernels(Target()))
        destination.mkdir()
        for entry in Path(cache).iterdir():
            shutil.copyfile(entry, destination / entry.name)


if __name__ == "__main__":
    prebuild(linker.PREBUILT)
