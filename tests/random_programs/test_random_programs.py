"""A few seeds of the random programs. `fuzz.py` runs any range of them."""

import pytest
from random_programs import fuzz
from random_programs.generator import program

import letrec


@pytest.mark.parametrize("seed", [1008, 1011])
def test_a_random_program_agrees(seed, target, tmp_path):
    assert fuzz.check(seed, tmp_path, [target], all_modes=True) > 0


@pytest.mark.parametrize("seed", [0, pytest.param(4, marks=pytest.mark.slow)])
def test_the_modes_agree_at_the_kinks_of_a_random_program(seed, tmp_path):
    assert fuzz.check(seed, tmp_path, ["interpret"], all_modes=True, small=True, kinks=True) > 5


@pytest.mark.parametrize(
    ("seed", "target"), [(2, "interpret"), pytest.param(3, "native", marks=pytest.mark.slow)]
)
def test_sparse_derivatives_agree_with_dense_ones(seed, target, tmp_path):
    assert fuzz.check_sparse(seed, tmp_path, target, small=True) > 5


@pytest.mark.slow
def test_vmap_and_jacobians_of_a_random_program(tmp_path):
    plain, both = (fuzz.check(1, tmp_path, ["native"], small=True, axes=x) for x in (False, True))
    assert both > plain


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 4, 5, 7])
def test_threads_and_a_tiny_tape_limit_change_no_bit(seed, tmp_path):
    assert fuzz.check_resources(seed, tmp_path, small=True)


@pytest.mark.slow
def test_a_pullback_of_a_random_program_reads_its_tape_again(tmp_path):
    assert fuzz.check_pullbacks(2, tmp_path, small=True)


def test_a_seed_always_gives_the_same_valid_program():
    for seed in range(50):
        assert program(seed) == program(seed) != program(seed + 1)
        compile(program(seed), "random", "exec")


@pytest.mark.parametrize("spoiled", ["value", "gradient"])
def test_a_wrong_compiler_is_noticed(spoiled, monkeypatch, tmp_path):
    jit = letrec.jit

    def faulty_jit(function, target):
        compiled = jit(function, target=target)

        def call(*args):
            result = compiled(*args)
            if not isinstance(result, tuple):
                return result + 1e-6 * (spoiled == "value")
            return result[0], letrec.tree_map(lambda g: g * 1.01, result[1])

        return call

    monkeypatch.setattr(letrec, "jit", faulty_jit)
    with pytest.raises(AssertionError, match="rtol=1e-12" if spoiled == "value" else "rtol=0.0001"):
        fuzz.check(1010, tmp_path, ["interpret"])


def test_a_wrong_tangent_is_noticed(monkeypatch, tmp_path):
    jvp = letrec.jvp

    def faulty_jvp(function, primals, tangents):
        value, tangent = jvp(function, primals, tangents)
        return value, tangent * 1.000001

    monkeypatch.setattr(letrec, "jvp", faulty_jvp)
    with pytest.raises(AssertionError, match="rtol=1e-09"):
        fuzz.check(0, tmp_path, ["interpret"], all_modes=True, small=True)
