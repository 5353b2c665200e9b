"""Caches that a model keeps by hand, and the state that looks like them."""

import copy

import numpy as np
import pytest

from letrec import stop_gradient, value_and_grad


def some_slow(cases):
    marks = [(), pytest.mark.slow, pytest.mark.slow]
    return [pytest.param(case, marks=marks[index % 3]) for index, case in enumerate(cases)]


class Model:
    def __init__(self):
        self.a, self.square, self.kept, self.dirty, self.key = 2.0, None, 0.0, True, -1
        self.table, self.slots, self.rows, self.steps = {}, [None] * 3, None, 0
        self.buffer, self.calls = np.zeros(2), 0

    def rebuild(self):
        self.kept, self.dirty = self.a * self.a, False

    def is_stale(self):
        return self.square is None


def returned_early(m):
    if m.square is not None:
        return m.square
    m.square = value = m.a * m.a
    return value


def read_first(m):
    value = m.square
    if value is None:
        value = m.square = m.a * m.a
    return value


def asked_of_a_method(m):
    if m.is_stale():
        value = m.square = m.a * m.a
    else:
        value = m.square
    return value


def added_as_an_attribute(m):
    if hasattr(m, "extra"):
        return m.extra
    m.extra = value = m.a * m.a
    return value


def under_a_flag(m):
    if m.dirty:
        m.rebuild()
    return m.kept


def under_a_flag_and_not_read_back(m):
    if not m.dirty:
        return m.kept
    value = m.kept = m.a * m.a
    m.dirty = False
    return value


def in_place(m):
    if m.dirty:
        m.buffer[:], m.dirty = m.a * m.a / 2, False
    return m.buffer.sum()


def under_a_key(m, key=1):
    if key != m.key:
        m.kept = m.a * m.a
    m.key = key
    return m.kept


def in_a_dict(m, key=1):
    if key in m.table:
        return m.table[key]
    value = m.table[key] = m.a * m.a
    return value


def by_get(m, key=1):
    value = m.table.get(key)
    if value is None:
        value = m.table[key] = m.a * m.a
    return value


def by_key_error(m, key=1):
    try:
        return m.table[key]
    except KeyError:
        value = m.table[key] = m.a * m.a
        return value


def in_a_list(m, key=1):
    if m.slots[key] is not None:
        return m.slots[key]
    value = m.slots[key] = m.a * m.a
    return value


def of_a_list(m):
    rows = m.rows
    if rows is None:
        rows = m.rows = [m.a, m.a]
    return rows[0] * rows[1]


def under_a_close_key(m):
    if not np.allclose(m.buffer, 1.0):
        m.buffer[:], m.kept = 1.0, m.a * m.a
    return m.kept


def on_the_first_call(m):
    if m.calls == 0:
        m.kept = m.a * m.a
    m.calls += 1
    return m.kept


def refreshed(m, is_stale):
    if is_stale:
        m.kept = m.a * m.a
    return m.kept


def told_by_its_caller(m):
    is_stale, m.dirty = m.dirty, False
    return refreshed(m, is_stale)


MEMOS = [
    returned_early, read_first, asked_of_a_method, added_as_an_attribute, under_a_flag,
    under_a_flag_and_not_read_back, in_place, under_a_key, in_a_dict, by_get, by_key_error,
    in_a_list, of_a_list, under_a_close_key, on_the_first_call, told_by_its_caller,
]  # fmt: skip


@pytest.mark.parametrize("square", some_slow(MEMOS))
def test_a_cache_does_not_cut_the_next_derivative_off(square, interpreted):
    def loss(m):
        m.steps += 1
        return square(m)

    model, f = Model(), interpreted(value_and_grad(loss))
    for a in (2.0, 3.0):
        model.a = a
        value, gradient = f(model)
        assert (value, gradient.a) == (a * a, 2 * a)
    assert model.steps == 2


def against_the_last(m):
    value = m.a * m.a
    last = value if m.square is None else m.square
    m.square = value
    return value - last


def against_the_last_in_a_dict(m):
    value = m.a * m.a
    last = m.table.get(1, value)
    m.table[1] = value
    return value - last


def against_the_first(m):
    value = m.a * m.a
    if m.square is None:
        m.square = value
        return value
    return value + (value - m.square) ** 2


def against_the_best(m):
    value, best = m.a * m.a, m.kept
    if value > best:
        m.kept = best = value
    return value * best


def against_a_target(m):
    loss = (m.a - m.kept) ** 2
    m.steps += 1
    m.dirty = m.steps % 2 == 0
    if m.dirty:
        m.kept = m.a
    return loss


def before_it_is_warm(m):
    m.steps += 1
    if m.steps % 100 == 0:
        m.kept = m.a
    return m.kept * m.a


def scaled_by_the_first(m):
    if m.dirty:
        m.kept, m.dirty = 1 / stop_gradient(m.a), False
    return m.a * m.kept


STATES = [
    against_the_last, against_the_last_in_a_dict, against_the_first, against_the_best,
    against_a_target, before_it_is_warm, scaled_by_the_first,
]  # fmt: skip


@pytest.mark.parametrize("loss", some_slow(STATES))
def test_state_that_is_no_cache_moves_on(loss, interpreted):
    model, f = Model(), interpreted(value_and_grad(loss))
    plain = copy.deepcopy(model)
    for a in (2.0, 3.0, 1.0):
        plain.a = model.a = a
        assert f(model)[0] == loss(plain)
        assert repr(vars(model)) == repr(vars(plain))


def by_layers(m):
    y = m.a
    for k in range(2):
        shifted = y - m.rows[k]
        m.rows[k] = (m.rows[k] + y) / 2
        y = shifted * m.a
    return y


def by_layers_or_in_a_list(m):
    if m.steps:
        m.rows = [0.0, 1.0]
    return by_layers(m)


def from_a_stack(m):
    return m.a * m.rows.pop()


def from_a_dict(m):
    return m.a * m.rows.pop(min(m.rows))


@pytest.mark.parametrize(
    ("loss", "rows"),
    [
        (by_layers, [0.0, 1.0]),
        (from_a_stack, [1.0, 2.0, 3.0]),
        pytest.param(by_layers_or_in_a_list, {0: 0.0, 1: 1.0}, marks=pytest.mark.slow),
        pytest.param(from_a_dict, {0: 1.0, 1: 2.0, 2: 3.0}, marks=pytest.mark.slow),
    ],
)
def test_items_that_are_read_before_they_change_move_on(loss, rows, compiled):
    model, f = Model(), compiled(value_and_grad(loss))
    model.rows = copy.copy(rows)
    plain = copy.deepcopy(model)
    for _ in range(2):
        assert (f(model)[0], model.rows) == (loss(plain), plain.rows)


def test_an_item_that_is_read_after_it_changes_stays(compiled):
    model = Model()
    model.rows = [0.0, 1.0]
    compiled(value_and_grad(lambda m: by_layers(m) + by_layers(m)))(model)
    assert model.rows == [0.0, 1.0]
