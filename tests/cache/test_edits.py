"""Whatever is edited between two runs, the second gives what CPython gives."""

import math
import random
import traceback

import numpy as np
import pytest
from cache.edits import EDITS, count_versions, version
from cache.modules import load, load_program

import letrec

pytestmark = pytest.mark.usefixtures("cache")
REFUSED = {"global that is missing", "slots"}
"""The second version of each is a compile error, where CPython raises."""


def outcome(function, args):
    """The result with its classes, or the exception and, if the program raised it, its line."""
    try:
        return repr(function(*args))
    except (NameError, AttributeError) as error:
        return type(error).__name__
    except ValueError as error:
        return type(error).__name__, str(error), traceback.extract_tb(error.__traceback__)[-1][:2]


def run(module):
    """What CPython gives, once compiled code has given the same."""
    got = outcome(letrec.jit(module.f), module.ARGS)
    assert got == outcome(module.f, module.ARGS)
    return got


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_seen_and_undoing_it_is_a_hit(name, tmp_path, events):
    texts = [version(EDITS[name], choice) for choice in range(count_versions(EDITS[name]))]
    if name in REFUSED:
        results = [run(load_program(tmp_path, texts[0]))]
        with pytest.raises(letrec.CompileError):
            letrec.jit((module := load_program(tmp_path, texts[1])).f)(*module.ARGS)
    else:
        results = [run(load_program(tmp_path, text)) for text in texts]
        assert len(set(results)) == len(texts)
    assert set(events()) <= {"compiled", "loaded"}
    assert run(load_program(tmp_path, texts[0])) == results[0]
    assert set(events()) == {"loaded"}


@pytest.mark.parametrize("seed", range(2))
def test_a_random_history_of_edits_to_a_program_of_many_files(seed, tmp_path, events):
    rng = random.Random(seed)
    names = rng.sample(sorted(EDITS.keys() - REFUSED - {"import in a function"}), 3)
    calls = ", ".join(f"part{index}.f(*part{index}.ARGS)" for index in range(len(names)))
    choices, history = [0] * len(names), []
    for _ in range(10):
        parts = {
            f"part{index}": load_program(tmp_path, version(EDITS[name], choice), f"part{index}")
            for index, (name, choice) in enumerate(zip(names, choices, strict=True))
        }
        run(load(tmp_path, "whole", f"def f(x): return [({calls})]", **parts))
        assert set(events()) == {"loaded"} or choices not in history
        history.append(list(choices))
        index = rng.randrange(len(names))
        choices[index] = rng.randrange(count_versions(EDITS[names[index]]))


@pytest.mark.parametrize(("module", "name"), [(math, "math"), (np, "np")])
def test_a_patch_to_a_library_is_neither_missed_nor_kept(module, name, tmp_path, monkeypatch):
    text = f"def f(x): return {name}.floor(x) * {name}.pi"
    results = [run(load_program(tmp_path, text))]
    for attribute, value in [("pi", 3.0), ("floor", module.ceil)]:
        with monkeypatch.context() as patch:
            patch.setattr(module, attribute, value)
            results.append(run(load_program(tmp_path, text)))
    assert len(set(results)) == 3
    assert run(load_program(tmp_path, text)) == results[0]


@pytest.mark.parametrize(
    "call",
    [
        "special.gammainc(x, 2.0)",
        "special.erfcx(x + 1j)",
        "np.fft.ifft(np.full(4, x))[0]",
        "stats.gamma.logpdf(x, 2.0)",
        "frozen.cdf(x)",
    ],
)
def test_programs_that_call_compiled_routines_and_distributions_are_kept(call, tmp_path, events):
    text = f"from scipy import special, stats\nfrozen = stats.gamma(2.0)\ndef f(x): return {call}"
    for _ in range(2):
        module = load_program(tmp_path, text)
        assert letrec.jit(module.f)(1.5) == pytest.approx(module.f(1.5))
    assert events() == ["compiled", "loaded"]


def test_a_patch_to_a_distribution_is_neither_missed_nor_kept(tmp_path, monkeypatch):
    text = "from scipy.stats import uniform\ndef f(x): return float(uniform.pdf(x / 2))"
    uniform = load_program(tmp_path, text).uniform
    patches = load(tmp_path, "patches", "def method(self, x): return 2.0\ndef own(x): return 3.0")
    assert run(load_program(tmp_path, text)) == "1.0"
    with monkeypatch.context() as patch:
        patch.setattr(type(uniform), "pdf", patches.method)
        assert run(load_program(tmp_path, text)) == "2.0"
        patch.setitem(vars(uniform), "pdf", patches.own)
        assert run(load_program(tmp_path, text)) == "3.0"
    assert run(load_program(tmp_path, text)) == "1.0"


@pytest.mark.parametrize(
    ("home", "name", "other", "call"),
    [("special", "erf", "gamma", "erf(x)"), ("stats", "expon", "norm", "expon.pdf(x)")],
)
def test_an_object_under_the_name_of_another_is_told_apart(
    home, name, other, call, tmp_path, monkeypatch
):
    text = f"from scipy import {home} as home\ndef f(x): return round(float(home.{call}), 9)"
    before = run(module := load_program(tmp_path, text))
    monkeypatch.setattr(module.home, name, getattr(module.home, other))
    assert run(load_program(tmp_path, text)) != before


def test_code_from_the_cache_draws_from_the_generator_of_random(tmp_path, events):
    text = "import random\ndef f(x): return random.random() + random.uniform(0, x)"
    for seed in (1, 2):
        module = load_program(tmp_path, text)
        random.seed(seed)
        got = letrec.jit(module.f)(1.5), random.random()
        random.seed(seed)
        assert got == (module.f(1.5), random.random())
    assert events() == ["compiled", "loaded"]


def test_data_is_no_part_of_the_key(tmp_path, events):
    for scale in (2.0, 3.0):
        text = f"W = np.full({int(scale)}, {scale})\ndef f(x): return W.sum() * x\n# {scale}"
        run(load_program(tmp_path, text))
    assert events() == ["compiled", "loaded"]


def test_code_from_the_cache_keeps_its_guards_and_writes_its_globals(tmp_path, events):
    text = "N = 0\ndef g(): return 1\ndef f():\n global N\n N += g()"
    for _ in range(2):
        module = load_program(tmp_path, text)
        (compiled := letrec.jit(module.f))()
        compiled()
    assert (module.N, events()) == (2, ["compiled", "loaded"])
    module.g = int
    compiled()
    assert module.N == 2


def test_what_has_no_fingerprint_is_not_cached(tmp_path, cache, caplog, events):
    text = "TOKEN = object()\ndef f(x): return TOKEN is None"
    for _ in range(2):
        run(load_program(tmp_path, text))
        assert "not cached, because it depends on an object of the class `object`" in caplog.text
        assert "compiled" in events()
    assert not list(cache.glob("program-*"))


def test_snapshots_and_generators_reach_code_from_the_cache(tmp_path, events):
    text = "class A: k = 2\ndef f(xs, rng): return xs[1].k + rng.integers(1000)"
    for seed in (1, 2):
        module, new_rng = load_program(tmp_path, text), np.random.default_rng
        data = [module.A(), module.A()]
        assert letrec.jit(module.f)(letrec.put(data), new_rng(seed)) == module.f(
            data, new_rng(seed)
        )
    assert events() == ["compiled", "loaded"]


def test_a_failed_import_is_tried_again(tmp_path):
    text = "def f(x):\n try:\n  import arrives\n except ImportError:\n  return 0\n return 1"
    before = run(load_program(tmp_path, text))
    load(tmp_path, "arrives", "")
    assert (before, run(load_program(tmp_path, text))) == ("0", "1")


def test_code_that_an_enum_ran_while_compiling_is_run_again(tmp_path):
    text = """K = «1|2»
class C(enum.Enum):
    R, G = 1, 2
    @classmethod
    def _missing_(cls, value): return cls(K)
def f(x): return C(7).value"""
    assert [run(load_program(tmp_path, version(text, k))) for k in (0, 1)] == ["1", "2"]


def test_a_program_that_draws_and_calls_lapack_is_a_hit(tmp_path, events):
    text = """def f(rng):
    return np.linalg.det(rng.random((2, 2))) + np.random.default_rng(1).spawn(1)[0].normal()"""
    for expected in ("compiled", "loaded"):
        f = load_program(tmp_path, text).f
        assert letrec.jit(f)(np.random.default_rng(0)) == pytest.approx(f(np.random.default_rng(0)))
        assert events() == [expected]


def test_an_earlier_process_cannot_turn_floats_into_numpys(tmp_path):
    text = "def f(xs): return xs[0] * 2"
    assert letrec.jit(load_program(tmp_path, text).f)([1.0, np.float64(2)]) == 2
    assert type(letrec.jit(load_program(tmp_path, text).f)([1.0])) is float


def test_a_moved_function_reuses_llvms_work(tmp_path, cache):
    for padding in ("", "\n"):
        run(load_program(tmp_path, padding + "def f(x): return x / (x + 7)"))
    assert [len(list(cache.glob(kind))) for kind in ("program-*", "object-*")] == [2, 1]


def test_an_edit_compiles_no_kernel_that_it_leaves_alone(tmp_path, cache):
    for ending in ("", " + 1"):
        text = f"import numpy as np\ndef f(x): return np.tanh(x * x).sum(){ending}"
        f = load_program(tmp_path, text).f
        assert letrec.jit(f)(np.ones(3)) == pytest.approx(f(np.ones(3)))
    codes = [entry.read_bytes() for entry in cache.glob("object-*")]
    assert [sum(name in code for code in codes) for name in (b".entry", b".tanh")] == [2, 1]
