"""What all compiled code depends on, whatever the program."""

import hashlib
import os
import sys
import time
from functools import cache

import numpy as np

from letrec.cache.folder import digest

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_IMPORTED_AT = time.time_ns()
_NO_BEARING_ON_CODE = {"LETREC_CACHE_DIR", "LETREC_CACHE_MB"}


def _source_files() -> list[str]:
    files = []
    for folder, folders, names in os.walk(_PACKAGE):
        folders[:] = set(folders) - {"__pycache__"}
        files += [os.path.join(folder, name) for name in names]
    return sorted(files)


def is_as_imported() -> bool:
    """Whether letrec's files are those that this process runs. An upgrade under it changes them."""
    try:
        changes = [os.stat(file).st_ctime_ns for file in _source_files()]
    except OSError:
        return False
    return bool(changes) and max(changes) < _IMPORTED_AT


@cache
def _source() -> str | None:
    hashed = hashlib.sha256()
    try:
        for name in _source_files():
            with open(name, "rb") as file:
                hashed.update(f"\0{name.removeprefix(_PACKAGE)}\0".encode() + file.read())
    except OSError:
        return None
    return hashed.hexdigest() if is_as_imported() else None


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
