"""Whole programs. Line 1 of each has its result, computed in NumPy, or a word of its error."""

import json
from pathlib import Path

import numpy as np
import pytest

from letrec import CompileError, relay

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.rly"))
FAULTY = [path for path in PROGRAMS if path.name.startswith("error")]


def expectation(path):
    return path.read_text().partition("\n")[0].partition(": ")[2]


def assert_same(got, want):
    got = got.tolist() if isinstance(got, np.ndarray | np.generic) else got
    if isinstance(want, list):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        assert type(got) is type(want)
        assert got == (pytest.approx(want, rel=1e-5, abs=1e-6) if type(want) is float else want)


@pytest.mark.parametrize("path", [p for p in PROGRAMS if p not in FAULTY], ids=lambda p: p.stem)
def test_result(path, prepare):
    module = relay.load(path, prelude="needs: prelude" in path.read_text())
    assert_same(prepare(module)(), json.loads(expectation(path)))


@pytest.mark.parametrize("path", FAULTY, ids=lambda path: path.stem)
def test_error(path):
    with pytest.raises(CompileError) as caught:
        relay.load(path)
    assert expectation(path) in caught.value.message
    assert caught.value.position.file == str(path)
