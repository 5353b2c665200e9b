"""Compiles the runtime into letrec's own package, so that a first call need not.

An install runs `python -m letrec.driver.prebuilding`. The files go by their LLVM text and by the
processor, as the cache's do, so one that no longer fits is just not found.
"""

import os
import shutil
import tempfile
from pathlib import Path

from letrec.driver.compiled import Compiled
from letrec.native.jit import linker
from letrec.native.products import guarded, plain
from letrec.native.python import fast_path, routines
from letrec.native.python.forwarding import call_offset
from letrec.native.runtime.structures import SHARED
from letrec.native.target import Target


def prebuild(destination: Path) -> None:
    shutil.rmtree(destination, ignore_errors=True)
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(LETREC_CACHE_DIR=cache, LETREC_CACHE_MB="100")
        for part in list(SHARED):
            routines.image(part)
        fast_path.image(call_offset(Compiled))
        for dtype in ("float32", "float64"):
            plain.image(dtype, Target())
            guarded.image(dtype, Target())
        destination.mkdir()
        for entry in Path(cache).iterdir():
            shutil.copyfile(entry, destination / entry.name)


if __name__ == "__main__":
    prebuild(linker.PREBUILT)
