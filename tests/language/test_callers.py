"""Warnings and log records name the line that CPython names, in a first call and in later ones."""

import logging
import traceback
import warnings

import pytest

import letrec

logger = logging.getLogger(__name__)


def deprecated(x):
    warnings.warn("for the caller", DeprecationWarning, stacklevel=2)
    return x


def warns(x, rest):
    warnings.warn("here")  # noqa: B028
    warnings.warn("here")  # noqa: B028
    warnings.warn("outside", RuntimeWarning, 2)
    warnings.warn("starred", *rest)
    return deprecated(x) * 2


@pytest.mark.parametrize("action", ["always", "default"])
def test_warnings(action, target):
    def issued(function):
        with warnings.catch_warnings(record=True, action="ignore") as seen:
            warnings.filterwarnings(action, module=__name__)
            for _ in range(3):
                function(1.0, (FutureWarning,))
        return [(str(w.message), w.category, w.filename, w.lineno) for w in seen]

    expected = issued(warns)
    assert len(expected) == (15 if action == "always" else 5)
    assert issued(letrec.jit(warns, target=target)) == expected
    assert issued(letrec.grad(warns)) == expected


def test_a_warning_that_is_an_error_has_its_line_once(target):
    def lines(function):
        with warnings.catch_warnings(action="error"), pytest.raises(UserWarning) as caught:
            function(1.0, ())
        frames = traceback.extract_tb(caught.tb)
        return [(f.name, f.lineno) for f in frames if f.filename == __file__]

    assert lines(letrec.jit(warns, target=target)) == lines(warns)


def test_log_records(target, caplog):
    def logs(x, values):
        logger.warning("at %s", x)
        logger.log(logging.ERROR, "%s and %s", *values, stacklevel=2)

    def records(function):
        caplog.clear()
        for _ in range(3):
            function(1.0, [2, 3])
        return [(r.getMessage(), r.pathname, r.lineno, r.funcName) for r in caplog.records]

    expected = records(logs)
    assert len(expected) == 6
    assert records(letrec.jit(logs, target=target)) == expected
