"""What all compiled code depends on, whatever the program."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator
from functools import cache

import numpy as np

from letrec.cache.folder import digest

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_IMPORTED_AT = time.time_ns()
_NO_BEARING_ON_CODE = {
    f"LETREC_{name}" for name in ("CACHE_DIR", "CACHE_MB", "MALLOC", "NUM_THREADS", "TIERS")
}


def _source_files(folder: str) -> Iterator[os.DirEntry[str]]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.is_dir():
            yield entry
        elif entry.name not in ("__pycache__", "prebuilt"):
            yield from _source_files(entry.path)


def is_file_as_imported(path: str) -> bool:
    try:
        return os.stat(path).st_ctime_ns < _IMPORTED_AT
    except OSError:
        return False


def is_as_imported() -> bool:
    """Whether letrec's files are those that this process runs. An upgrade under it changes them."""
    try:
        return all(file.stat().st_ctime_ns < _IMPORTED_AT for file in _source_files(_PACKAGE))
    except OSError:
        return False


@cache
def _source() -> str | None:
    hashed = hashlib.sha256()
    try:
        for entry in _source_files(_PACKAGE):
            with open(entry, "rb", buffering=0) as file:
                hashed.update(f"\0{entry.path.removeprefix(_PACKAGE)}\0".encode() + file.read())
                if os.fstat(file.fileno()).st_ctime_ns >= _IMPORTED_AT:
                    return None
    except OSError:
        return None
    return hashed.hexdigest()


def key(*facts: object) -> str | None:
    """The digest of these facts and of letrec, NumPy, Python and the settings, if that is known."""
    if (source := _source()) is None:
        return None
    settings = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("LETREC_") and name not in _NO_BEARING_ON_CODE
    )
    python = sys.version, sys.abiflags, sys.flags.optimize, sys.platform
    return digest(source, python, np.__version__, np.version.git_revision, settings, facts)
