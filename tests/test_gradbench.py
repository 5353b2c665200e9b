"""The GradBench tool: its protocol, and each derivative against differences taken in CPython."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, sparse

import letrec

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module("gradbench_problems").load


def converse(text):
    command = [sys.executable, BENCHMARKS / "gradbench_tool.py"]
    return subprocess.run(command, input=text.encode(), capture_output=True, timeout=120)


def test_the_protocol():
    evaluate = {"kind": "evaluate", "module": "lse", "function": "gradient"}
    messages = [
        {"kind": "start", "eval": "lse"},
        {"kind": "define", "module": "lse"},
        evaluate | {"input": {"x": [0, 0], "min_runs": 3, "min_seconds": 0}},
        evaluate | {"input": {"x": [1], "min_runs": 1, "min_seconds": 0.001}},
        evaluate | {"input": {"x": []}},
        {"kind": "analysis", "of": 2, "valid": True},
        {"kind": "define", "module": "os"},
    ]
    lines = [json.dumps({"id": at} | message) for at, message in enumerate(messages)]
    done = converse("\ufeff" + "\r\n\r\n".join([*lines, "nonsense"]))
    answers = list(map(json.loads, done.stdout.splitlines()))
    assert [answer.pop("id") for answer in answers] == list(range(len(messages)))
    start, defined, counted, timed, empty, analysed, unknown = answers
    assert (start, defined, analysed) == ({"tool": "letrec"}, {"success": True}, {})
    assert counted["output"] == [0.5, 0.5] and len(counted["timings"]) == 3
    assert sum(timing["nanoseconds"] for timing in timed["timings"]) >= 1e6
    assert not empty["success"] and empty["error"].startswith("ValueError")
    assert not unknown["success"] and "no problem 'os'" in unknown["error"]
    assert done.returncode == 1 and b"line 15 is not a JSON object" in done.stderr


def prepared(problem, size):
    """The arguments, and the result of the derivative on the interpreter."""
    args = problem.read(problem.example(np.random.default_rng(0), size))
    return args, letrec.jit(list(problem.FUNCTIONS.values())[1], target="interpret")(*args)


def differences(f, x, step=1e-6):
    """The Jacobian, with a column for each element of `x`."""
    moves = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.transpose([(f(x + move) - f(x - move)) / (2 * step) for move in moves])


def assert_close(actual, expected):
    np.testing.assert_allclose(np.reshape(actual, np.shape(expected)), expected, 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [("llsq", "error"), ("det", "determinant"), ("ode", "last_entry"), ("lstm", "loss")],
)
def test_gradients(load, name, value):
    (x, *rest), gradient = prepared(load(name), 4)
    expected = differences(lambda x: getattr(load(name), value)(x, *rest), x)
    assert_close(gradient[0] if name == "lstm" else gradient, expected)


def test_the_expansion_in_minors_is_the_determinant(load):
    a = np.random.default_rng(0).random((5, 5))
    assert load("det").determinant(a.ravel(), 5) == pytest.approx(np.linalg.det(a))


def test_a_determinant_past_the_largest_taped_minor_has_its_cofactors(load, monkeypatch):
    monkeypatch.setattr(load("det"), "LARGEST_TAPED", 2)
    (entries, n), gradient = prepared(load("det"), 4)
    a = entries.reshape(n, n)
    assert_close(gradient, np.linalg.det(a) * np.linalg.inv(a).T)


def test_gmm(load):
    gmm = load("gmm")
    (p, *rest), gradient = prepared(gmm, 3)
    along = {name: np.cos(np.arange(x.size)).reshape(x.shape) for name, x in p.items()}

    def moved(t):
        return gmm.log_posterior({name: p[name] + t * along[name] for name in p}, *rest)

    assert_close(sum(np.sum(gradient[n] * along[n]) for n in p), differences(moved, np.zeros(1)))


def test_kmeans_steps_to_the_means_of_the_clusters(load):
    (centroids, points), direction = prepared(load("kmeans"), 3)
    nearest = np.linalg.norm(points[:, None] - centroids, axis=2).argmin(axis=1)
    assert_close(centroids - direction, [points[nearest == j].mean(axis=0) for j in range(3)])


def test_ba(load):
    ba = load("ba")
    (scene,), rows = prepared(ba, 8)
    cameras = np.hstack([scene.rotations, scene.centres, scene.lenses])

    def residuals(flat):
        whole, points, weights = np.split(flat, [cameras.size, flat.size - 8])
        parts = np.hsplit(whole.reshape(-1, 11), [3, 6])
        moved = ba.Scene(*parts, points.reshape(-1, 3), weights, scene.seen)
        return np.concatenate(ba.residuals(moved), axis=None)

    expected = differences(residuals, np.concatenate([cameras, scene.points, scene.weights], None))
    assert_close(sparse.csr_array((rows["vals"], rows["cols"], rows["rows"])).toarray(), expected)


@pytest.mark.slow
def test_ht(load):
    ht = load("ht")
    (theta, us, *data), jacobian = prepared(ht, 1)
    by_us = differences(lambda us: ht.residuals(theta, us, *data), us)
    by_pose = differences(lambda theta: ht.residuals(theta, us, *data), theta)
    np.testing.assert_allclose(jacobian, np.hstack([by_us, by_pose]), 1e-4, 1e-4)


def test_the_particle_lands_at_the_origin(load):
    particle = load("particle")

    def by_differences(f, x):
        return tuple(optimize.approx_fprime(x, lambda x: f(tuple(x))))

    assert particle.miss(by_differences, 0.0) > 1e-3
    assert particle.miss(by_differences, particle.FUNCTIONS["fr"](0.0)) < 1e-8


def test_the_saddle_is_at_the_origin(load):
    np.testing.assert_allclose(load("saddle").FUNCTIONS["rf"]((1.0, 1.0)), 0, atol=1e-5)
