"""Gradients through writes to arrays, lists and objects, under all their names."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import letrec

X = np.array([0.4, -0.9, 1.3, 0.6])


@dataclass
class Body:
    position: np.ndarray
    charge: float | None


def test_array_overwritten_after_it_is_read(check):
    def f(x):
        y = x * 2
        z = np.sin(y)
        y[1] = 5.0
        y *= y
        z[0] = y[2]
        return np.sum(y * z)

    check(f, X)


def test_result_overwritten_that_its_derivative_would_read(check):
    def f(x):
        y = np.exp(x)
        top = np.max(np.outer(x, y), axis=0)
        y[:2] = 0.0
        top -= 1.0
        return np.sum(y * top)

    check(f, X)


def test_write_through_a_view_in_a_callee(check):
    def scale(row, by):
        row *= by

    def f(x):
        table = np.ones((2, 4))
        first, column = table[0], table[:, 1]
        for i in range(4):
            scale(first, x[i])
            scale(column, first[i])
        return np.sum(table @ x)

    check(f, X)


def test_shifted_assignment(check):
    def f(x):
        y = x * x
        y[1:] = y[:-1]
        y[:-1] += y[1:] * x[0]
        y[:] = y[::-1]
        return y @ x

    check(f, X)


def test_swapped_buffers(check):
    def f(x):
        now, later = x.copy(), np.zeros(4)
        for _ in range(5):
            for i in range(4):
                later[i] = now[i] * now[i - 1] + later[i] * 0.5
            now, later = later, now
        return np.sum(now)

    check(f, X)


def test_constant_buffer_reused_after_a_product(check):
    def f(x):
        buffer, total = np.zeros(4), 0.0
        for i in range(4):
            buffer[i] = i + 1.0
            total += math.sin(buffer @ x) + np.sum(buffer * x * x)
        return total

    check(f, X)


def test_list_that_holds_one_changing_array(check):
    def f(x):
        y, history = x * 1.0, []
        for _ in range(3):
            history.append(y)
            history.append(np.sin(y))
            y -= 0.3 * history[-1]
        return sum(np.sum(h * h) for h in history)

    check(f, X)


def test_stack_of_floats(check):
    def f(x):
        stack = [x[0], 2.0]
        for y in x:
            stack.append(y * stack[-1])
            stack.append(stack.pop() * stack.pop())
            stack[0] = stack[0] * stack[-1]
        return stack[0] + stack.pop()

    check(f, X)


def test_fields_that_change_their_object_and_their_tag(check):
    def f(x):
        body, total = Body(x * 2, None), 0.0
        same = body
        for y in x:
            if body.charge is None:
                same.charge = y * body.position[0]
            else:
                total += body.charge * np.sum(body.position)
                same.position, same.charge = np.cos(body.position * body.charge), None
        return total + body.position[1]

    check(f, X)


def test_differentiated_argument_that_is_written(check):
    def f(bodies):
        bodies.append(Body(bodies[0].position * bodies[1].charge, 1.0))
        bodies[1].position *= bodies[2].position
        bodies[1].charge = bodies[1].position[0] * bodies[1].charge
        return bodies[1].charge * np.sum(bodies[1].position)

    check(f, [Body(X, 0.2), Body(X * 2, 0.5)])


def test_other_arguments_that_are_written(check):
    def f(x, out, body, log):
        out += x * x
        body.charge = out[0] * body.charge
        body.position = np.sin(out)
        log.append(body.charge * log.pop())
        return np.sum(out * body.position) * log[-1]

    check(f, X, np.ones(4), Body(np.zeros(4), 1.5), [1.0, 2.0])


def test_other_argument_overwritten_with_constants(check):
    def f(x, data):
        total = np.sum(x * data)
        data[:] = 0.0
        return total

    check(f, X, X + 2)


SCRATCH, LOG = np.ones(12), np.zeros(1)


def flip():
    SCRATCH[:] = -SCRATCH


def note(step):
    LOG[0] += step


def refill(step):
    SCRATCH[:] = step
    return SCRATCH


def flips_and_flips_back(x):
    first = x * SCRATCH
    letrec.callback(flip)
    second = np.sin(x * SCRATCH)
    letrec.callback(flip)
    return np.sum(first * second)


def flips_what_it_has_written(x):
    SCRATCH[:] = x * x
    letrec.callback(flip)
    return SCRATCH.sum()


def flips_its_argument(x):
    letrec.callback(flip)
    return np.sum(x * x)


def flips_in_a_checkpoint(x):
    return letrec.checkpoint(flips_and_flips_back)(x)


@pytest.mark.parametrize(
    ("function", "derivative"),
    [
        (flips_and_flips_back, letrec.grad),
        (flips_and_flips_back, letrec.jacfwd),
        (flips_and_flips_back, letrec.hessian),
        (flips_what_it_has_written, letrec.grad),
        (flips_its_argument, letrec.grad),
        (flips_in_a_checkpoint, letrec.grad),
    ],
)
def test_a_callback_that_writes_what_a_derivative_reads_raises(function, derivative, compiled):
    SCRATCH[:] = 1
    with pytest.raises(ValueError, match="a callback writes to an array"):
        compiled(derivative(function))(SCRATCH if function is flips_its_argument else np.ones(12))


def test_a_callback_may_write_other_arrays_and_return_one_buffer_again(check):
    def f(x, weights):
        total = 0.0
        for step in range(3):
            letrec.callback(note, step)
            total += np.sum(np.sin(x * letrec.callback(refill, step, result_like=weights)))
        return total * weights[0]

    check(f, np.linspace(0, 1, 12), np.array([2.0, np.inf]))


def test_arrays_rearranged_in_objects_by_callees(check):
    def rotate(items, depth):
        if depth:
            items.append(items.pop(0))
            items[0], items[1] = items[1], items[0]
            rotate(items, depth - 1)

    def grow(items, body, depth):
        if depth:
            items.append(np.sin(items[0]) * body.charge)
            body.position = items[-1]
            grow(items, body, depth - 1)

    def f(x):
        items, body = [x, x * x, np.cos(x)], Body(x, x[0])
        for depth in range(3):
            rotate(items, depth + 2)
            grow(items, body, depth)
            body.charge *= body.position[1]
        return sum(weight * item[weight % 4] for weight, item in enumerate(items)) + body.charge

    check(f, X)


SEEN = np.zeros(2)


def peek():
    return float(SEEN.sum())


def test_a_callback_that_could_read_differentiated_values_is_refused(interpreted):
    def publish(x):
        SEEN[:] = x * x

    def f(x, rounds, hold):
        total = x[0]
        for _ in range(rounds):
            total += hold(letrec.callback(peek, result_like=0.0))
            publish(x)
        return total

    def asks_first(x):
        factor = letrec.callback(peek, result_like=0.0)
        publish(x)
        return x[0] * factor

    x = np.array([1.0, 2.0])
    with pytest.raises(letrec.CompileError, match="could read values being differentiated"):
        interpreted(letrec.grad(f))(x, 2, float)
    assert interpreted(letrec.grad(f))(x, 2, letrec.stop_gradient).tolist() == [1, 0]
    assert interpreted(letrec.grad(asks_first))(x).tolist() == [5, 0]
