"""`k + f(...)` becomes a jump, with the results and the errors of the calls."""

import pytest

import letrec


def total(terms, index):
    return 0 if index == len(terms) else terms[index] + total(terms, index + 1)


def from_odd(n):
    return 0 if n == 1 else 3 + from_even(3 * n + 1)


def from_even(n):
    return (from_odd(n // 2) if n // 2 % 2 else from_even(n // 2)) + 1


def test_mutual_recursion_jumps():
    compiled = letrec.jit(from_odd)
    assert [compiled(n) for n in range(1, 200, 2)] == [from_odd(n) for n in range(1, 200, 2)]
    assert "tail call tailcc" in compiled.ir(7, stage="llvm")


def test_a_partial_sum_may_overflow_but_not_the_whole():
    compiled, big = letrec.jit(total), 2**62
    assert compiled([big, big, big, -big, -big], 0) == big
    for terms in ([big, big], [1, big, big, -big, big]):
        with pytest.raises(OverflowError):
            compiled(terms, 0)


def test_the_depth_still_counts_against_the_stack_limit():
    compiled, before = letrec.jit(total), letrec.stack_limit(1 << 20)
    try:
        assert compiled([1] * 10_000, 0) == 10_000
        with pytest.raises(RecursionError):
            compiled([1] * 100_000, 0)
    finally:
        letrec.stack_limit(before)
