"""A callback and the call that makes it see each other's writes, as in CPython."""

import logging
import random
from collections import OrderedDict, deque
from dataclasses import dataclass, field

import numpy as np
import pytest
from support import Programs, agrees

import letrec
from letrec import callback

programs = Programs()
LEVEL, BEST = 0, None
logger = logging.getLogger(__name__)


@dataclass
class Node:
    value: float
    children: list = field(default_factory=list)


@dataclass
class Run:
    step: int = 0
    rate: float = 1.0
    name: str = "a"
    weights: np.ndarray = field(default_factory=lambda: np.ones(2))
    history: list = field(default_factory=lambda: [0.0])
    root: Node = field(default_factory=lambda: Node(1.0, [Node(2.0)]))


def adjust(run):
    run.rate, run.name = run.rate / 2, run.name + str(run.step)
    run.weights = np.append(run.weights, run.history[-1])
    run.history[0] += 1
    run.history.append(-run.rate)
    if run.step == 2:
        del run.history[1:3]
        run.root = Node(5.0, [run.root, run.root.children[0]])
    run.root.children[0].value += 1
    run.note = "which the program never reads"


def total(node):
    return node.value + sum(total(child) for child in node.children)


@programs(Run())
def attributes_and_lists(run):
    seen, first = [], run.root
    for run.step in range(5):
        run.history.append(run.rate * np.sum(run.weights * run.weights).item())
        before = run.rate
        callback(adjust, run)
        seen.append(
            (before, run.rate, run.name, sum(run.history), run.history.pop(), total(run.root))
        )
    return seen, first is run.root.children[0]


def edit(table, members, queue, order, step):
    table[step + 10] = table.pop(step, 0.0) + len(members)
    members ^= {step, step + 1}
    queue.appendleft(queue.pop() + len(table))
    order.move_to_end(next(iter(order)))


@programs(({0: 1.0, 1: 2.0}, {1}, deque([1], 4), OrderedDict(a=1, b=2, c=3)))
def containers(table, members, queue, order):
    seen = []
    for step in range(5):
        table[step] = table.get(step + 9, 0.5) * 2
        members.add(step * 2)
        queue.append(step)
        order["d"] = order.pop("a", step)
        callback(edit, table, members, queue, order, step)
        seen.append((list(table.items()), sorted(members), list(queue), list(order)))
    return seen


def keep_and_fill(kept, node, part):
    kept.append(part)
    node.children.append(Node(float(len(kept))))
    for array in kept:
        array += node.value


@programs(3, 700)
def local_objects_and_arrays(size):
    values, kept, node = np.zeros((2, size)), [np.ones(1)], Node(1.0, [Node(0.0)])
    for step in range(3):
        callback(keep_and_fill, kept, node, values[step % 2, 1:])
        values[0] *= 2
        node.value += values[0, 1].item()
    return values, kept, total(node)


def look(run):
    run.weights[0] += 10
    return float(run.weights.sum())


@programs(Run())
def an_array_that_is_stored_and_still_used(run):
    run.weights = fresh = np.zeros(3)
    first = callback(look, run, result_like=0.0)
    fresh[1] = fresh[0] * 2
    return first, callback(look, run, result_like=0.0), fresh


@pytest.mark.parametrize(("function", "calls"), programs)
def test_as_in_cpython(function, calls, target):
    agrees(function, target, *calls)


def test_globals_cells_handlers_nested_calls_and_the_random_stream(target):
    depth, log = 0, [0.0]

    def bump():
        global LEVEL
        LEVEL += 1

    inner = letrec.jit(bump, target=target)

    def outside():
        nonlocal depth
        depth += LEVEL
        inner()
        log.append(random.random())

    def run():
        global LEVEL
        LEVEL = 1
        for _ in range(3):
            LEVEL *= 2
            log.append(random.gauss(0, 1))
            callback(outside)
            log.append(float(depth))
            logger.warning("level %d", LEVEL)
        return LEVEL, sum(log)

    def outcome(function):
        nonlocal depth
        depth, log[:] = 0, [0.0]
        random.seed(3)
        return function(), list(log), random.random()

    handler = logging.Handler()
    handler.emit = lambda record: outside()
    logger.addHandler(handler)
    try:
        assert outcome(letrec.jit(run, target=target)) == outcome(run)
    finally:
        logger.removeHandler(handler)


def set_best():
    global BEST
    BEST = 1.0


def test_a_change_of_type_is_an_error_that_loses_no_write(target, monkeypatch):
    def retype(run):
        run.step += 1
        callback(setattr, run, "rate", None)
        return run.rate is None

    def regrow(items):
        callback(list.append, items, "text")
        return sum(items)

    def rekey(options):
        callback(dict.__setitem__, options, "stop", 1)
        return "stop" in options

    def rebind():
        callback(set_best)
        return BEST is None

    monkeypatch.setitem(globals(), "BEST", None)
    run = Run()
    for function, args, cause in [
        (retype, [run], "`rate` of a `Run` to a type"),
        (regrow, [[]], "an item of a list to a type"),
        (rekey, [{"steps": 1}], "the keys of a"),
        (rebind, [], "`BEST` to a type"),
    ]:
        with pytest.raises(TypeError, match=f"other code has changed {cause}"):
            letrec.jit(function, target=target)(*args)
    assert (run.step, run.rate) == (1, None)


def test_callbacks_under_a_derivative(target):
    def watch(log):
        log.append(run.step)
        run.name = "stop" if run.step == 3 else run.name

    def loss(x, run, log):
        while run.name != "stop":
            run.step += 1
            x = x * run.rate
            callback(watch, log)
        return x

    def halve():
        run.rate /= 2

    def retuned(x, run):
        x = x * run.rate
        callback(halve)
        return x * run.rate

    def refilled(x):
        scale = np.ones(2)
        y = np.sum(x * scale)
        callback(np.copyto, scale, 2.0)
        return y

    def descend(x, run):
        for _ in range(2):
            x -= letrec.grad(lambda x: run.rate * x * x)(x)
            callback(halve)
        return x

    run, log = Run(rate=2.0), []
    assert letrec.jit(letrec.grad(loss), target=target)(1.0, run, log) == 8.0
    assert log == [1, 2, 3]
    with pytest.raises(ValueError, match="a callback writes to `rate` of a `Run`"):
        letrec.jit(letrec.grad(retuned), target=target)(1.0, run)
    with pytest.raises(ValueError, match="a callback writes to an array"):
        letrec.jit(letrec.grad(refilled), target=target)(1.0)
    run.rate = 0.25
    assert letrec.jit(descend, target=target)(1.0, run) == 0.5 * 0.75


def test_a_turn_reads_and_writes_only_what_the_program_uses(target):
    def spoil(items):
        items[2:] = ["unread"] * 3

    def run(items):
        callback(spoil, items)
        items[0] += items[1]
        return len(items)

    items = [1.5, 2.5, 3.5]
    untouched = items[1]
    assert letrec.jit(run, target=target)(items) == 5
    assert items == [4.0, 2.5, *["unread"] * 3]
    assert items[1] is untouched


class Temporary:
    """It gets its name when it is first shown."""

    made = 0

    def __init__(self, weight):
        self.weight, self.name, self.shown = weight, "", [0]

    def __repr__(self):
        return self.label()

    def label(self):
        if not self.name:
            Temporary.made += 1
            self.name = f"t{Temporary.made}"
        self.shown.append(len(self.shown))
        return self.name


@dataclass
class Quiet:
    value: float
    parts: list

    @property
    def size(self):
        return len(self.parts)

    def __str__(self):
        return f"{self.value:.1f} of {self.size}: " + ", ".join(str(x).upper() for x in self.parts)


def test_the_methods_that_show_an_object_run_on_the_object(target, capsys):
    def show(x, given):
        own, other = Temporary(x), Temporary(2.0)
        text = f"{other} {own!r} {own.label()} {[given, other]}" + "%s" % (own,)  # noqa: UP031
        print(given, text, own.name, Temporary.made, own.shown)
        return own.weight * x * len(own.shown)

    def outcome(function):
        Temporary.made, given = 0, Temporary(1.0)
        return function(1.5, given), vars(given), capsys.readouterr().out

    value, *effects = outcome(show)
    both = letrec.jit(letrec.value_and_grad(show), target=target)
    assert outcome(both) == ((value, 2 * value / 1.5), *effects)


def test_showing_that_only_reads_needs_no_turn():
    def show(value):
        for _ in value.parts:
            print(value)

    assert "[turn]" not in letrec.jit(show).ir(Quiet(1.0, [Node(1.0)]))
    assert "[turn]" in letrec.jit(show).ir(Quiet(1.0, [Temporary(1.0)]))
