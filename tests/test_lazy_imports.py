"""A program imports only the parts of the compiler that it needs, and so must find them itself.

The process that runs the tests has long since imported everything, so these run in fresh ones.
"""

import collections
import copy
import importlib
import os
import pkgutil
import random
import statistics
import sys
import traceback

import numpy as np
import pytest
from scripts import in_fresh_process

import letrec


def failures_in_forks(function, items):
    """Each call starts from the modules that are imported now."""
    failed = []
    for item in items:
        if not (child := os.fork()):
            try:
                function(item)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            failed.append(item)
    return failed


def library_and_rules():
    packages = map(importlib.import_module, ("letrec.library", "letrec.semantics"))
    found = (pkgutil.walk_packages(p.__path__, f"{p.__name__}.") for p in packages)
    return [module.name for modules in found for module in modules if "relay" not in module.name]


def everything_registered_is_found():
    from letrec.library import registry

    homes = {}

    class Watched(dict):
        def __setitem__(self, key, implementation):
            frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
            importing = next(frame for frame in frames if frame.f_code.co_name == "<module>")
            home = importing.f_globals["__name__"]
            assert homes.setdefault(key, home) == home, f"twice: {implementation.target}"
            super().__setitem__(key, implementation)

    registry.IMPLEMENTATIONS = Watched()
    importlib.import_module("letrec.driver.compilation")
    from letrec.host.standins import STAND_INS
    from letrec.infer.implementations import _STAND_IN_MODULES, modules_for

    core = set(sys.modules)
    for name in library_and_rules():
        importlib.import_module(name)

    lost = []
    for key, home in homes.items():
        target = registry.IMPLEMENTATIONS[key].target
        searched = {f"letrec.{module}" for module in modules_for(target)}
        if home not in core | searched:
            lost.append((home, target))
    assert len(homes) > 1000 and not lost, lost
    stand_ins = {(cls.__module__, cls.__name__): it.__module__ for cls, it in STAND_INS.items()}
    assert stand_ins == {name: f"letrec.{module}" for name, module in _STAND_IN_MODULES.items()}


def every_lowering_is_found():
    from letrec.native import lowering

    known = {*lowering.RULES, *lowering._IMPORTED_ON_DEMAND}
    for module in pkgutil.iter_modules(lowering.__path__):
        importlib.import_module(f"{lowering.__name__}.{module.name}")
    assert set(lowering.RULES) == known
    for op, name in lowering._IMPORTED_ON_DEMAND.items():
        assert lowering.RULES[op].__module__ == f"{lowering.__name__}.{name}"


def each_module_imports_first():
    importlib.import_module("letrec.driver.compilation")
    import scipy.fft
    import scipy.linalg
    import scipy.special  # noqa: F401  (once, and not in each fork)

    later = [name for name in library_and_rules() if name not in sys.modules]
    assert len(later) > 60 and not failures_in_forks(importlib.import_module, later)


def doubled(x):
    return 2 * x


def stepped(n):
    yield from range(n)


def stored_generator(n):
    held = [stepped(n)]
    return next(held[0]) + next(held[0])


PROGRAMS = [
    (lambda s: len(s) + (2 in s), {1, 2}),
    (lambda s: len(s), frozenset("ab")),
    (lambda d: d[1] + len(d), {1: 2, 3: 4}),
    (lambda d: d["a"] + d["z"], collections.Counter("aab")),
    (lambda q: q[-1], collections.deque([1, 2])),
    (lambda r: r.random(), random.Random(1)),
    (lambda d: d.mean, statistics.NormalDist(1.0, 2.0)),
    (lambda x: copy.copy({"a": x})["a"], 1.0),
    (lambda x: copy.deepcopy([[x]]), 1.0),
    (lambda s: s != "b" and s < "c", "a"),
    (lambda z: z + 1j, 2j),
    (lambda z: np.exp(z).real, np.array([0j])),
    (lambda z: np.square(z).real, np.array([2j])),
    (lambda v: v.T.cumsum(), np.ones(2)),
    (lambda v: np.r_[v, 1.0], np.ones(2)),
    (lambda v: np.add.reduce(v), np.ones(2)),
    (lambda m: np.linalg.norm(m, 2), np.eye(2)),
    (lambda g: g.random(), np.random.default_rng(0)),
    (lambda x: letrec.checkpoint(doubled)(x), 1.0),
    (lambda x: letrec.tree_map(doubled, [x]), 1.0),
    (stored_generator, 3),
    (lambda v: v[v > 1], np.arange(4)),
    (lambda m: m @ m, np.eye(10)),
    (lambda m: m[np.array([1, 0])], np.eye(10)),
]


def each_program_compiles_first():
    def check(index):
        function, argument = PROGRAMS[index]
        got = letrec.jit(function)(copy.deepcopy(argument))
        np.testing.assert_array_equal(got, function(argument))

    letrec.jit(doubled)(1)
    assert failures_in_forks(check, range(len(PROGRAMS))) == []


def a_plain_gradient_imports_no_extras():
    del os.environ["LETREC_VERIFY"]
    assert letrec.grad(lambda v: np.sum(v * v))(np.ones(20))[0] == 2
    extras = """autodiff.forward autodiff.replay.rewinding ir.printer
        batching.planning frontend.resumable interpreter library.python.sets
        library.numpy.sorting library.numpy.linalg library.python.tables
        semantics.derivatives.custom"""
    assert [name for name in extras.split() if f"letrec.{name}" in sys.modules] == []


def a_patch_is_not_taken_for_what_it_replaces():
    pad, np.sort = np.pad, doubled
    assert letrec.jit(lambda v: pad(v, 1))(np.ones(1)).tolist() == [0, 1, 0]
    assert "letrec.library.numpy.sorting" in sys.modules
    assert letrec.jit(lambda v: np.sort(v))(np.ones(1)).tolist() == [2]


@pytest.mark.slow
@pytest.mark.parametrize(
    "check",
    [
        everything_registered_is_found,
        every_lowering_is_found,
        each_module_imports_first,
        each_program_compiles_first,
        a_plain_gradient_imports_no_extras,
        a_patch_is_not_taken_for_what_it_replaces,
    ],
)
def test_in_a_fresh_process(check, tmp_path, monkeypatch):
    monkeypatch.setenv("LETREC_CACHE_DIR", str(tmp_path / "cache"))
    in_fresh_process(f"import test_lazy_imports; test_lazy_imports.{check.__name__}()")
