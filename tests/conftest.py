import os
import signal
from functools import partial
from pathlib import Path

import pytest

# One BLAS thread for each test process, and the verifier after every pass.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("LETREC_VERIFY", "1")
# Most tests call a function once, and should still run the code that later calls get.
os.environ.setdefault("LETREC_TIERS", "0")
# Never the user's cache. LLVM's part of the work is kept from run to run, by the text that it gets.
CACHE = Path(__file__).parent.parent / ".letrec_cache"
os.environ["LETREC_CACHE_DIR"] = str(CACHE)
os.environ.pop("LETREC_DISABLE_JIT", None)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

pytest.register_assert_rewrite("support")

import letrec  # noqa: E402


def pytest_addoption(parser):
    about = "load the programs that the last run compiled, to test the cache on all of them"
    parser.addoption("--warm-cache", action="store_true", help=about)
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")
    about = "make all machine code as the first tier does, which has its own code generator"
    parser.addoption("--quick-code", action="store_true", help=about)


def pytest_configure(config):
    if config.option.quick_code:
        from letrec.native.jit import linker

        def quickly(target, parts, compile_parts=linker.compile_parts):
            is_shipped = partial(linker._is_shipped, target)
            kept = (x if is_shipped(x[0]) else (x[0], linker.Effort.QUICK) for x in parts)
            return compile_parts(target, kept)

        linker.compile_parts = quickly


def pytest_sessionstart(session):
    """Every run compiles each program and library from its source."""
    if not hasattr(session.config, "workerinput") and not session.config.option.warm_cache:
        for entry in [*CACHE.glob("program-*"), *CACHE.glob("library-*")]:
            entry.unlink(missing_ok=True)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.option.no_skips and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nfailed: with --no-skips, no test may be skipped", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def no_native_object_outlives_a_test():
    before = letrec.live_objects()
    yield
    assert letrec.live_objects() == before


@pytest.fixture(params=["interpret", "native"])
def target(request):
    return request.param
