"""Running source text: as a module of this process, or in a process of its own."""

import importlib
import importlib.util
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
EXAMPLES = TESTS.parent / "examples"


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        spec.loader.exec_module(module)
    return module


def example(name):
    """Imports an example, and leaves its directory out of the path that new processes inherit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        return importlib.import_module(name)


def in_fresh_process(script):
    """What a script prints. It can import the tests."""
    return subprocess.check_output([sys.executable, "-c", script], cwd=TESTS, text=True)
