import logging

import pytest


@pytest.fixture
def compilations(caplog, monkeypatch):
    """With the disk cache off, a function that gives the reasons logged so far."""
    monkeypatch.setenv("LETREC_CACHE_MB", "0")
    caplog.set_level(logging.INFO, "letrec")
    return lambda: [text for text in caplog.messages if text.startswith("compiling")]
