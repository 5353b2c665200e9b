"""`f.profile` on programs with a planted cost. Only shares far apart are compared, never times."""

import html
import inspect
import math
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from scripts import load

import letrec


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if text in line)


def by_number(report):
    return {line.line: line for line in report.lines if line.file == __file__}


def helper(x, count):
    for _ in range(count):
        x = math.sin(x) + math.exp(-x * x)
    return x


def planted(x, count):
    y = helper(x, count)
    if count < 0:
        y = math.tan(y)
    return y * y


def test_the_slow_line_comes_first_with_both_sweeps_and_its_tape():
    count = 20_000
    report = letrec.grad(planted).profile(0.3, count)
    slowest = report.lines[0]
    assert (slowest.file, slowest.line) == (__file__, line_of(helper, "math.sin"))
    assert slowest.forward > 0 and slowest.reverse > 0
    assert 8 * count <= sum(line.tape for line in report.lines) <= 40 * count
    assert by_number(report)[line_of(planted, "math.tan")].seconds == 0
    spent = sum(line.seconds for line in report.lines) + report.boundary
    assert spent == pytest.approx(report.seconds)
    assert repr(report).splitlines()[2].endswith(slowest.source)


def relax(u, weights, steps):
    for _ in range(steps):
        v = u * weights
        u = np.tanh(v)
    return np.sum(u)


def test_an_array_on_the_tape_counts_once_and_an_argument_never():
    u, steps = np.linspace(0.0, 1.0, 10_000), 20
    report = letrec.grad(relax).profile(u, u + 1.0, steps)
    kept = by_number(report)[line_of(relax, "tanh")].tape
    assert kept == pytest.approx(steps * u.nbytes, rel=0.06)
    assert sum(line.tape for line in report.lines) == pytest.approx(kept, rel=0.06)


def walk(n):
    return n if n < 2 else walk(n - 1) + walk(n - 2)


def after_a_call(values):
    few = walk(len(values) % 5)
    return np.sort(values)[few]


def test_the_library_counts_towards_the_line_that_calls_it():
    # The call is made once, so it must outlast a busy machine's delay in running the sampler.
    values = np.random.default_rng(0).random(10_000_003)
    report = letrec.jit(after_a_call).profile(values=values)
    assert report.lines[0].line == line_of(after_a_call, "np.sort")
    assert all(line.reverse == 0 and line.tape == 0 for line in report.lines)


def bump(a):
    for i in range(len(a)):
        a[i] += math.sqrt(i)


def note(log):
    log.append(1)


def speak():
    print("once")


def draw(rng):
    return rng.normal()


def test_a_call_with_effects_has_them_once(capsys):
    a, log, rng, twin = np.zeros(1000), [0], np.random.default_rng(1), np.random.default_rng(1)
    report = letrec.jit(bump).profile(a)
    np.testing.assert_array_equal(a, np.sqrt(np.arange(1000)))
    assert report.calls == 1
    assert by_number(report)[line_of(bump, "for i")].notes[0].startswith("vectorised")
    letrec.jit(note).profile(log)
    assert log == [0, 1]
    letrec.jit(speak).profile()
    assert capsys.readouterr().out == "once\n"
    letrec.jit(draw).profile(rng)
    assert rng.normal() == twin.normal(size=2)[1]


def test_an_exception_passes_through_and_leaves_no_thread():
    before = threading.active_count()
    with pytest.raises(IndexError):
        letrec.jit(after_a_call).profile(np.zeros(0))
    assert threading.active_count() == before


def test_source_stays_text_in_a_notebook(tmp_path):
    line = "x = math.sin(x) if x <1e9 else 0.0  # <script>alert('&')</script>"
    path = tmp_path / "marked_up.py"
    path.write_text(
        f"import math\ndef f(x):\n    for _ in range(9999):\n        {line}\n    return x"
    )
    page = letrec.jit(load(path).f).profile(1.0)._repr_html_()
    assert html.escape(line) in page and "<script>" not in page


UNDER_PERF = """
import os, letrec
def ackermann(m, n):
    return n + 1 if m == 0 else ackermann(m - 1, 1 if n == 0 else ackermann(m, n - 1))
letrec.jit(ackermann)(2, 2)
print(os.getpid())
print(open("/proc/self/maps").read())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="perf is Linux's")
def test_perf_is_told_where_a_function_lies(tmp_path):
    (script := tmp_path / "under_perf.py").write_text(UNDER_PERF)
    environment = {**os.environ, "PYTHONPERFSUPPORT": "1"}
    output = subprocess.check_output([sys.executable, script], env=environment, text=True)
    process, *mappings = output.strip().splitlines()
    names = Path(f"/tmp/perf-{process}.map")
    entries = [line.split() for line in names.read_text().splitlines() if " letrec::" in line]
    names.unlink()
    spans = [[int(end, 16) for end in m.split()[0].split("-")] for m in mappings if " r-x" in m]
    assert any(name.startswith("letrec::ackermann") for *_, name in entries)
    for start, size, _ in entries:
        assert any(low <= int(start, 16) <= high - int(size, 16) for low, high in spans)


def test_a_vectorised_loop_keeps_its_lines():
    def orbit(x):
        for _ in range(50):
            x = math.sin(x) + math.exp(-x * x)
        return x

    report = letrec.vmap(orbit).profile(np.linspace(0, 1, 5000))
    assert report.lines[0].line == line_of(orbit, "math.sin")


def test_the_line_that_keeps_a_loop_from_being_vectorised_is_named():
    def price(scale, rng):
        total = 0.0
        for _ in range(100):
            draw = rng.normal()
            total += math.exp(scale * draw)
        return total

    verdict = f"a trip draws random numbers (line {line_of(price, 'rng.normal')})"
    assert verdict in letrec.jit(price).explain(1.0, np.random.default_rng(0))


def test_lines_that_ran_on_several_threads_are_noted():
    def mixed(x):
        total = np.sum(np.sin(x) * np.exp(x))
        for _ in range(10**6):
            total = math.cos(total)
        return total

    before = letrec.threads(2)
    try:
        lines = by_number(letrec.jit(mixed).profile(np.linspace(0, 1, 4_000_000)))
    finally:
        letrec.threads(before)
    noted = [number for number, line in lines.items() if "several threads" in str(line.notes)]
    assert line_of(mixed, "np.sin") in noted and line_of(mixed, "math.cos") not in noted
