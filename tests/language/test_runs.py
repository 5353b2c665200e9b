"""Moving many items of a list at once, and building a string in a loop."""

import random

import pytest
from support import Programs, agrees

import letrec

programs = Programs()


def edited(items, steps):
    """Edits a private copy, which native code moves as bytes, and the caller's own list."""
    for target in (own := list(items), items):
        for which, a, b, step in steps:
            if which == 0:
                target.insert(a, target[b % len(target)])
            elif which == 1:
                target.append(target.pop(a % len(target)))
            elif which == 2:
                target[a:b] = target[b:a:step] + target[:1] * step
            elif which == 3:
                target[::step] = target[::step][::-1]
            elif which == 4:
                target.reverse()
            elif which == 5:
                target[a:b] = target
            target.extend(target)
            target[:] = (target + own)[1:9] or items[:2]
    return own


@pytest.mark.slow
def test_random_edits_of_a_list(target):
    items = [[1.0], "a", [2.0], "b", 4.0]
    draw = random.Random(0)

    def steps():
        ends = (draw.randint(-9, 9) for _ in range(100))
        return [(draw.randrange(6), next(ends), next(ends), draw.choice([1, 2, -1])) for _ in "abc"]

    before = letrec.live_objects()
    agrees(edited, target, *((items, steps()) for _ in range(200 if target == "native" else 10)))
    assert letrec.live_objects() == before


def test_moved_items_keep_their_slopes():
    def shuffled(x):
        items = [x, 2 * x] * 2 + [3 * x]
        items.insert(1, items.pop())
        return sum(k * item for k, item in enumerate(items[::-1][1:]))

    assert letrec.grad(shuffled)(1.0) == pytest.approx(shuffled(1.0))


class Tail:
    def __radd__(self, text):
        return text[::-1]


@programs(0, 3, 9, 20)
def strings_that_loops_add_to(n):
    gathered = read = ""
    if n > 3:
        late = "<"
    for i in range(n):
        if i == 12:
            break
        for piece in ("a", f"{i}"):
            gathered += piece
        gathered += Tail() if i == 5 else ","
        read += str(len(read))
        if n > 3:
            late += "x"
    caught = "!"
    try:
        for i in range(n):
            caught += "abc"[i]
    except IndexError:
        caught += "?"
    return gathered, read, caught, n > 3 and late


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)
