"""Programs past a limit of the compiler are refused by name, before the work has grown large."""

import numpy as np
import pytest
from scripts import load
from support import agrees

import letrec
from letrec.infer import length, program


def nests(x):
    return nests((x, x))


def widens(x):
    return widens((x, x, x, x, x, x))


def doubles(x):
    return doubles(x + x)


def gains_an_axis(x):
    return gains_an_axis(x[None])


def shuffles(x):
    a, b, c, d, e, f, g, h, last = x
    if last:
        return 0
    return shuffles((1.0, a, b, c, d, e, f, g, h)) + shuffles((None, a, b, c, d, e, f, g, h))


def squares(x):
    x = (x, x, x, x, x, x, x, x, x, x)
    x = (x, x, x, x, x, x, x, x, x, x)
    x = (x, x, x, x, x, x, x, x, x, x)
    x = (x, x, x, x, x, x, x, x, x, x)
    x = (x, x, x, x, x, x, x, x, x, x)
    return (x, x)


def unrolls(t):
    return sum(a * b * c * d * e for a in t for b in t for c in t for d in t for e in t)


@pytest.fixture
def steps(monkeypatch):
    """Inference's count of its own work, which stands in for the time."""
    counts, count_steps = [], program.Program.count_steps

    def note(self, specialization, is_multiplied, count, inferred):
        counts.append(count)
        count_steps(self, specialization, is_multiplied, count, inferred)

    monkeypatch.setattr(program.Program, "count_steps", note)
    return counts


@pytest.mark.parametrize(
    ("function", "argument", "cause"),
    [
        (nests, 1, "`nests` is called with ever new types or constants: its tuples have grown"),
        (widens, 1, "grown by more than 1,000 values"),
        (doubles, (1,), "grown by more than 1,000 values"),
        (gains_an_axis, np.ones(1), "more than 200 specializations"),
        (shuffles, (1,) * 9, "more than 200 specializations"),
        (squares, 1, "more than 100,000 values"),
        (unrolls, (1.0,) * 10, "more than 10,000 times"),
    ],
)
def test_what_grows_without_end_is_refused_early(function, argument, cause, steps):
    with pytest.raises(letrec.CompileError, match=cause) as caught:
        letrec.jit(function)(argument)
    assert caught.value.position.file == __file__
    assert 0 < sum(steps) < 50_000


def blends(xs):
    a, b, c, d = xs
    return np.where(a > b, np.clip(a, c, d), np.einsum("...,...,...,...", a, b, c, d))


def permutes(a, b, c, d):
    x = np.linalg.norm(np.sin(a) * b + np.ones(2)) + np.median(c * d)
    return (
        x
        if x > 0
        else permutes(b, c, d, a) + permutes(np.float32(x), a, b, c) + permutes(np.ones(2), a, b, c)
    )


MIXED = [1, 2.0, np.float32(1), np.ones(2), np.ones(2, "f"), np.ones((2, 2)), np.ones(2, int), True]


@pytest.mark.slow
@pytest.mark.parametrize(("function", "args"), [(blends, [MIXED]), (permutes, MIXED[:4])])
def test_types_that_multiply_are_refused_long_before_the_budget(function, args, steps):
    with pytest.raises(letrec.CompileError, match="compiled for too many combinations") as caught:
        letrec.jit(function)(*args)
    assert caught.value.position.file == __file__
    assert sum(steps) < program.MAX_STEPS / 3


class Mixture:
    def __init__(self, x, names):
        self.a, self.b, self.names, self.weights = x, 2 * x, names, [1.0]
        self.total = sum([getattr(self, name) for name in names[:2]])
        self.shares = [getattr(self, name) / self.total for name in names]


def test_unknown_names_that_would_bring_in_endless_types_stop_at_lists():
    def share(x, names):
        return Mixture(x[0], names).shares[-1] * x[0]

    compiled, x = letrec.jit(letrec.value_and_grad(share), target="interpret"), np.ones(1)
    assert np.hstack(compiled(x, ["a", "b"])) == pytest.approx([2 / 3, 2 / 3])
    with pytest.raises(letrec.CompileError, match="cannot be that of a list"):
        compiled(x, ["a", "b", "names"])


def test_tuples_that_only_grow_deeper_are_refused():
    def wraps(x):
        return wraps((x,))

    with pytest.raises(letrec.CompileError, match="nested more than 12 deep"):
        letrec.jit(wraps)(1)


ONE_FUNCTION = "def f(x):\n" + "    x += 1\n" * 60_001
A_CHAIN = "def g0(x):\n    return x\n" + "".join(
    f"def g{k + 1}(x):\n" + "    x += 1\n" * 600 + f"    return g{k}(x)\n" for k in range(100)
)


def test_a_function_past_the_stated_length_is_refused_unread(tmp_path):
    (path := tmp_path / "long.py").write_text(ONE_FUNCTION)
    function = load(path).f
    path.unlink()
    with pytest.raises(letrec.CompileError, match=r"too large.*60,000 lines"):
        letrec.jit(function)(1)


def test_a_closure_counts_towards_the_stated_length(tmp_path, monkeypatch):
    monkeypatch.setattr(length, "MAX_LINES", 1_000)
    body = "        x += k\n" * 1_100
    (path := tmp_path / "long.py").write_text(f"def make(k):\n    def f(x):\n{body}    return f\n")
    with pytest.raises(letrec.CompileError, match="too large"):
        letrec.jit(load(path).make(1)).ir(1, stage="infer")


def test_a_closure_adds_to_the_budget_of_steps(monkeypatch):
    def scaled(x):
        return k * x + k

    k = 2
    monkeypatch.setattr(program, "MAX_STEPS", 0)
    agrees(scaled, "interpret", (3,))


def test_a_program_past_the_stated_length_is_refused_early(tmp_path, steps):
    (path := tmp_path / "long.py").write_text(A_CHAIN)
    with pytest.raises(letrec.CompileError, match=r"too large.*60,000 lines"):
        letrec.jit(load(path).g100)(1)
    assert sum(steps) < 5_000


def test_hundreds_of_branches_compile(tmp_path, target):
    cases = "".join(f"    elif x == {i}:\n        y = {i * i}\n" for i in range(150))
    guards = "".join(f"    if y == {i}.5:\n        return x * {i}\n" for i in range(150))
    path = tmp_path / "long.py"
    path.write_text(f"def f(x):\n    if x < 0:\n        y = 0\n{cases}{guards}    return x * y\n")
    assert letrec.jit(letrec.value_and_grad(load(path).f), target=target)(9.0) == (729.0, 81.0)


def test_inference_stops_at_its_budget(monkeypatch, steps):
    monkeypatch.setattr(program, "MAX_STEPS", 1_000)
    monkeypatch.setattr(program, "_STEPS_PER_NODE", 0)
    with pytest.raises(letrec.CompileError, match=r"too large to compile.*1,000 steps"):
        letrec.jit(unrolls)((1.0,) * 5)
    assert sum(steps[:-1]) <= 1_000 < sum(steps)


@pytest.mark.parametrize("start", [-2, -1])
def test_a_range_too_long_for_64_bits_raises_and_is_not_empty(start, target):
    def first(start, stop):
        for index in range(start, stop):
            return index
        return None

    compiled = letrec.jit(first, target=target)
    assert compiled(start, start + 2**63 - 1) == start
    with pytest.raises(OverflowError, match="length of the range"):
        compiled(start, 2**63 - 1)


def test_a_long_table_of_numbers_is_not_written_out_for_each_item(tmp_path, steps, target):
    table = np.random.default_rng(0).random((40, 30))
    source = f"import numpy as np\ndef f(x):\n    return np.array({table.tolist()}) * x\n"
    (path := tmp_path / "table.py").write_text(source)
    found = letrec.jit(load(path).f, target=target)(2.0)
    np.testing.assert_array_equal(found, 2 * table, strict=True)
    assert sum(steps) < 3 * table.size


def test_a_long_dict_with_names_for_keys_is_built_at_once(tmp_path, target):
    entries = "".join(f"'k-{at % 70}': x * {at}, " for at in range(80))
    odd = "'list': seen, 'union': x if x > 1 else None, 'first': seen.pop(), 'second': seen.pop()"
    source = f"def f(x):\n    seen = [1, 2, 3]\n    return {{{entries}{odd}}}\n"
    (path := tmp_path / "names.py").write_text(source)
    f = load(path).f
    compiled = letrec.jit(f, target=target)
    for x in (0.5, 2.0):
        assert list(compiled(x).items()) == list(f(x).items())
    assert compiled.ir(2.0, stage="infer").count("'k-0'") < 20


def test_hundreds_of_globals_are_each_read_afresh(tmp_path):
    values = "1.5", "2", "np.arange(3.0)", "[0.25, 4.0]"
    uses = "{}", "{}", "{}[2]", "{}[1]"
    source = "import numpy as np\n" + "".join(f"K{at} = {values[at % 4]}\n" for at in range(140))
    lines = (f"    x = 0.99 * x + {uses[at % 4].format(f'K{at}')}\n" for at in range(140))
    (path := tmp_path / "wide.py").write_text(f"{source}def f(x):\n{''.join(lines)}    return x\n")
    module = load(path)
    compiled = letrec.jit(module.f)
    assert compiled(0.5) == module.f(0.5)
    module.K136, module.K139[1] = -7.0, 9.0
    assert compiled(0.5) == module.f(0.5)


def test_methods_count_towards_the_stated_length_before_they_are_read(tmp_path, steps, monkeypatch):
    monkeypatch.setattr(length, "MAX_LINES", 5_000)
    body = "        x += 1\n" * 100
    text = "".join(
        f"class C{k}:\n    def go(self, x):\n{body}        return x\n" for k in range(60)
    )
    text += "def f(x):\n" + "".join(f"    x = C{k}().go(x)\n" for k in range(60)) + "    return x\n"
    (path := tmp_path / "long.py").write_text(text)
    with pytest.raises(letrec.CompileError, match="too large"):
        letrec.jit(load(path).f)(1)
    assert sum(steps) < 15_000
