import logging
import os
import shutil
from pathlib import Path

import pytest

import letrec


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A cache of the test's own, which has the runtime and no program."""
    letrec.jit(abs)(1.0)
    (folder := tmp_path / "cache").mkdir(0o700)
    for library in Path(os.environ["LETREC_CACHE_DIR"]).glob("library-*.letrec"):
        shutil.copy(library, folder)
    monkeypatch.setenv("LETREC_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def events(caplog):
    """A function that gives the first word of each thing logged since it was last called."""
    caplog.set_level(logging.INFO, "letrec")

    def take():
        words = [message.split()[0] for message in caplog.messages]
        caplog.clear()
        return [word for word in words if word != "compiling"]

    return take
