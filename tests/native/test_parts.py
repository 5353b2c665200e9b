"""Code that is compiled in parts, on several threads, is the code that it was whole."""

import math
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from support import agrees

import letrec
from letrec.driver.pools import Pool
from letrec.native.jit import crew, linker, parts


@dataclass
class Tree:
    weights: np.ndarray
    children: list


def is_even(n, x):
    return x if n == 0 else is_odd(n - 1, x + 1.5)


def is_odd(n, x):
    return -x if n == 0 else is_even(n - 1, x)


def score(tree):
    below = sum([score(child) for child in tree.children], 0.0)
    return math.log(np.exp(tree.weights * below).sum()) + np.tanh(tree.weights).max()


def both(tree, n):
    return score(tree), is_even(n, 0.0)


def test_functions_call_and_jump_across_parts(monkeypatch):
    def count(*args):
        texts.append(args[1])
        return generate(*args)

    letrec.jit(abs)(1.0)
    texts, generate = [], linker._generate
    monkeypatch.setenv("LETREC_CACHE_MB", "0")
    monkeypatch.setattr(linker, "_generate", count)
    monkeypatch.setattr(linker, "_LONGEST_WHOLE", 0)
    monkeypatch.setattr(parts, "_MOST", 0)
    monkeypatch.setattr(parts, "_SMALL", 0)
    monkeypatch.setattr(crew, "threads", lambda: 4)
    leaf = Tree(np.linspace(0, 1, 20), [])
    agrees(both, "native", (Tree(np.ones(20), [leaf, leaf]), 7))
    assert len(texts) > 8


def test_an_error_drops_the_other_jobs_and_leaves_no_thread(monkeypatch):
    def do(job, thread):
        begun.append(job)
        raise KeyboardInterrupt

    begun, before = [], threading.active_count()
    monkeypatch.setattr(crew, "threads", lambda: 3)
    with pytest.raises(KeyboardInterrupt):
        crew.side_by_side(do, range(100))
    assert len(begun) <= 3 and threading.active_count() == before


PREBUILT = """
import pathlib, sys, numpy as np, letrec
from letrec.native.jit import linker
linker.PREBUILT = pathlib.Path(sys.argv[1])
if sys.argv[2] == "install":
    from letrec.driver.prebuilding import prebuild
    sys.exit(prebuild(linker.PREBUILT))
texts, generate = [], linker._generate
linker._generate = lambda *args: texts.append(args[1]) or generate(*args)
assert letrec.jit(np.matmul)(np.eye(12), np.ones((12, 12))).sum() == 144
assert ["@letrec.entry" in text for text in texts] == [True]

def shifted(x):
    y = np.zeros((len(x) + 1, x.shape[1]))
    y[1:] = x
    return y

x = np.random.default_rng(0).normal(size=(30, 40))
assert (letrec.jit(shifted)(x) == shifted(x)).all()
assert ["@letrec.entry" in text for text in texts] == [True, True]
assert "@kernel." in texts[1]
"""


@pytest.mark.slow
def test_a_first_call_compiles_nothing_that_an_install_has(tmp_path, monkeypatch):
    monkeypatch.setenv("LETREC_CACHE_DIR", str(tmp_path / "cache"))
    (script := tmp_path / "script.py").write_text(PREBUILT)
    for step in ("install", "call"):
        subprocess.run([sys.executable, script, tmp_path / "prebuilt", step], check=True)


MODULE = """\
define dso_local void @one() {
  call void @letrec.far()
  ret void
}

define dso_local void @two() {
  call void @letrec.far()
  call void @one()
  ret void
}

define internal void @letrec.far() noinline {
  ret void
}

attributes #0 = { nounwind }"""


@pytest.mark.parametrize("names", ["", "one", "two", "letrec.far", "one two letrec.far"])
def test_parts_link_whichever_functions_were_compiled_singly(names):
    module = parts.Parts(MODULE, shares_routines=True)
    singly = dict(zip(["one", "two", "letrec.far"], module.singly(), strict=True))
    ready = {singly[name] for name in names.split()}
    texts = module.cut(ready.__contains__)
    assert ready <= set(texts) and "".join(texts).count("define") == 3
    code = linker.compile_parts(letrec.Target(), [(text, linker.Effort.TIDY) for text in texts])
    assert all(linker.Library(code, {}, ["one", "two"]).addresses.values())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGALRM, signal.SIGTERM])
def test_a_signal_that_raises_waits_for_the_jobs_begun(number, monkeypatch):
    def do(job, thread):
        both.wait(10)
        if thread:
            time.sleep(0.02)
            signal.pthread_kill(threading.main_thread().ident, number)
            time.sleep(0.05)
        ended.append(job)

    def expire(*_):
        raise TimeoutError

    ended, both = [], threading.Barrier(2)
    monkeypatch.setattr(crew, "threads", lambda: 2)
    previous = signal.signal(number, expire)
    try:
        with pytest.raises(TimeoutError):
            crew.side_by_side(do, range(2))
    finally:
        signal.signal(number, previous)
    assert sorted(ended) == [0, 1]


def expire(*_):
    raise TimeoutError


class Watchdog:
    def __call__(self, *_):
        raise TimeoutError


@pytest.mark.parametrize("handler", [expire, partial(expire, "slow"), Watchdog()])
def test_a_timeout_during_a_compilation_arrives_as_itself(handler, monkeypatch):
    monkeypatch.setattr("letrec.driver.dispatch.pool_of", Pool)  # no code of an earlier case
    compiled, previous = letrec.jit(lambda x: x + 1), signal.signal(signal.SIGALRM, handler)
    monkeypatch.setenv("LETREC_CACHE_MB", "0")
    try:
        with monkeypatch.context() as patch, pytest.raises(TimeoutError):
            patch.setattr(linker, "working_on", lambda _: signal.raise_signal(signal.SIGALRM))
            patch.setattr(crew, "threads", lambda: 1)
            compiled(1)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert compiled(1) == 2
