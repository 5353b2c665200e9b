"""Each example that fits a model finds what its data were made from, at a small size."""

import re

import numpy as np
import pytest
from scripts import example


@pytest.fixture
def run(capsys, tmp_path):
    def run(name, flags):
        example(name).main([*flags.split(), "--plot", str(tmp_path / "plot.png")])
        assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
        return capsys.readouterr().out.splitlines()[1:]

    return run


@pytest.mark.parametrize(
    ("name", "flags", "count", "relative", "absolute"),
    [
        pytest.param("bayesian_model", "--draws 200", 4, 0.3, 0, marks=pytest.mark.slow),
        pytest.param("kinetics", "--rows 30", 3, 0.06, 0, marks=pytest.mark.slow),
        ("ode_fit", "--counts 60", 6, 0.06, 0),
        ("phylogeny", "--sites 10000", 9, 0.05, 0.004),
        ("ray_tracer", "--width 36", 21, 0, 0.03),
    ],
)
def test_the_parameters_are_recovered(run, name, flags, count, relative, absolute):
    true, found = np.array([line.split()[-2:] for line in run(name, flags)], float).T
    assert len(found) == count
    np.testing.assert_allclose(found, true, relative, absolute)


@pytest.mark.slow
def test_the_beam_grows_stiffer(run):
    first, *_, last = (float(line.split()[1]) for line in run("topology", "--height 16 --steps 30"))
    assert last < first / 4


@pytest.mark.slow
def test_symbolic_regression_finds_the_formula_with_one_compilation(run):
    best = run("symbolic_regression", "--points 50 --starts 3")[0]
    match = re.fullmatch(r" *\S+  (\S+) \+ (\S+) \* exp\((\S+) \* x\) \* sin\((\S+) \* x\)", best)
    offset, height, decay, frequency = map(float, match.groups())
    found = offset, height * np.sign(frequency), decay, abs(frequency)
    np.testing.assert_allclose(found, (0.5, 3, -0.4, 2), 0.06)
    assert len(example("symbolic_regression").log_error.specializations) == 1


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--plot=fit.txt", "must end in .png, .svg or .pdf, not fit.txt"),
        ("--plot=nowhere/fit.png", "there is no directory nowhere"),
        ("--counts=0", "must be at least 2, not 0"),
    ],
)
def test_a_mistaken_flag_is_refused_before_any_work(capsys, flag, message):
    with pytest.raises(SystemExit):
        example("ode_fit").main([flag])
    assert capsys.readouterr().err.endswith(f"{message}\n")
