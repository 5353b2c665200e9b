"""Calls, branches and loops, in single-exit form.

A reversed `if` takes the same arm and yields what that arm adds to the values around it. A reversed
loop counts the trips back down, carrying the adjoints of its variables and those same sums.
"""

from collections.abc import Callable

import numpy as np

from letrec.analysis.loops import Induction, inductions
from letrec.analysis.moves import Location, receivers
from letrec.autodiff.idioms import add_into, add_shadow, become_item, shadow_name
from letrec.autodiff.reverse.carried import carried_arrays
from letrec.autodiff.reverse.rules.array import allocate_shadow
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.autodiff.single_exit import endings, final_branch
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import CALL, EXIT, IF, LOOP, REPEAT, RETURN, UNREACHABLE
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import INT, NONE, Scalar
from letrec.primitives.aggregate import IS_NULL, MAKE_TUPLE, TUPLE_GET
from letrec.primitives.idioms import extents
from letrec.primitives.scalar import ADD, AND, CAST, EQUAL, MULTIPLY, NOT_EQUAL, SUBTRACT


def _call_forward(sweep: Sweep, node: Apply) -> None:
    """Makes `node` a call of its callee's forward function."""
    derivative = sweep.derivatives.of(sweep.activity.flow.callee(node))
    shadows = list(map(sweep.shadow, node.args[1:]))
    args = derivative.forward_args(node.args[1:], shadows, sweep.forward_tape)
    sweep.calls[node] = derivative, args
    node.args = [derivative.forward.constant(), *args]
    if derivative.gives_shadow:
        builder = Builder.ahead_of(node)
        pair = builder.emit(CALL, *node.args, type=derivative.forward_type)
        sweep.set_shadow(node, builder.emit(TUPLE_GET, pair, attr=1))
        become_item(node, pair, 0)


def _mirror_call(sweep: Sweep, node: Apply) -> None:
    if sweep.touches_shadows(node):
        _call_forward(sweep, node)


def _reverse_call(sweep: Sweep, node: Apply) -> None:
    # A call that only gives floats stays as it is unless one of them turns out to have an adjoint.
    if node not in sweep.calls:
        _call_forward(sweep, node)
    derivative, args = sweep.calls[node]
    sweep.reversed_calls[node] = node.args[0] if derivative.gives_shadow else node  # type: ignore[assignment]
    adjoints = derivative.call_reverse(
        sweep.reverse,
        sweep.reverse_tape,
        lambda index: sweep.restore(args[index]),
        sweep.take(node),
    )
    for index, adjoint in adjoints.items():
        sweep.add(args[index], adjoint)


def _mirror_return(sweep: Sweep, node: Apply) -> None:
    if sweep.derivative.gives_shadow:
        node.args = [sweep.forward.emit(MAKE_TUPLE, node.args[0], sweep.shadow(node.args[0]))]


def _reverse_return(sweep: Sweep, node: Apply) -> None:
    (value,) = node.args
    if sweep.derivative.gives_shadow:
        assert isinstance(value, Apply)
        value = value.args[0]
    sweep.add(value, sweep.arriving[sweep.derivative.forward])


def _mirror_jump(sweep: Sweep, node: Apply) -> None:
    pairs = zip(node.args, receivers(node), strict=False)  # the receivers have their shadows
    node.args += [sweep.shadow(value) for value, receiver in pairs if _gets_shadow(sweep, receiver)]


def _gets_shadow(sweep: Sweep, receiver: Node) -> bool:
    """Whether jumps pass it one. That of a carried array, or of what it ends as, is made apart."""
    shadow = sweep.shadows.get(receiver)
    return shadow is not None and not isinstance(shadow, Apply)


def _reverse_jump(sweep: Sweep, node: Apply) -> None:
    for value, receiver in zip(node.args, receivers(node), strict=True):
        sweep.add(value, sweep.arriving.get(receiver, {}))
        if value in sweep.unshared and node.op is EXIT:
            source = sweep.restore_shadow(receiver)
            _add_to_shadow(sweep, value, source)


def _add_to_shadow(sweep: Sweep, array: Node, share: Node) -> None:
    target = sweep.restore_shadow(array)

    def add() -> list[Node]:
        add_into(sweep.reverse, target, share, target)
        return []

    sweep.if_shadowed(sweep.reverse, array, target, add)


def _mirror_construct(sweep: Sweep, node: Apply) -> None:
    if node.op is LOOP:
        _mirror_carried(sweep, node)
    for result in list(filter(sweep.activity.has_shadow, node.results)):
        if result not in sweep.shadows:
            sweep.shadows[result] = node.add_result(result.type, shadow_name(result))
    if node.op is LOOP:
        (body,) = node.regions
        for variable in list(filter(sweep.activity.has_shadow, body.parameters)):
            if variable not in sweep.shadows:
                sweep.shadows[variable] = add_shadow(body, variable)
        _mirror_jump(sweep, node)
    for region in node.regions:
        sweep.mirror_region(region)


def _mirror_carried(sweep: Sweep, loop: Apply) -> None:
    (body,) = loop.regions
    carried = sweep.carried[loop] = carried_arrays(sweep.activity, loop) if endings(body) else {}
    sweep.unshared.update(carried, carried.values())
    sweep.steps(body)
    with sweep.forward.inside(body, body.body.first):
        for variable in carried:
            allocate_shadow(sweep, variable, extents(sweep.forward, variable))
    for jump in endings(body) if carried else ():
        for value, result in zip(jump.args, receivers(jump), strict=True):
            if jump.op is EXIT and value in carried:
                allocate_shadow(sweep, result, extents(sweep.forward, result))


def _reverse_arms(sweep: Sweep, node: Apply, test: Node) -> None:
    builder = sweep.reverse
    mirror = builder.emit(IF, test, type=NONE)
    added = []
    for arm in node.regions:
        with sweep.reversing(arm, mirror.add_region()) as adjoints:
            sweep.reverse_steps(sweep.steps(arm))
        added.append(adjoints)
    yielded = added[0] | added[1]
    for arm, adjoints in zip(mirror.regions, added, strict=True):
        with builder.inside(arm):
            builder.exit(mirror, [adjoints.get(at) or null(yielded[at].type) for at in yielded])
    for location, amount in zip(yielded, mirror.results, strict=True):
        sweep.add_at(location, amount)


def _reverse_if(sweep: Sweep, node: Apply) -> None:
    sweep.arriving.update((result, sweep.take(result)) for result in node.results)
    _reverse_arms(sweep, node, sweep.restore(node.args[0]))


def _count_trips(loop: Apply) -> Node:
    """Makes the loop count how many times it repeats."""
    (body,) = loop.regions
    count = body.add_parameter(INT, "trip")
    loop.args.append(constant(0))
    for jump in endings(body):
        builder = Builder.ahead_of(jump)
        jump.args.append(builder.emit(ADD, count, constant(1)) if jump.op is REPEAT else count)
    return loop.add_result(INT, "trips")


def _find_indices(sweep: Sweep, loop: Apply, again: Apply, trip: Node) -> None:
    """A variable that moves by a fixed step follows from the trip, and is never saved."""

    def recipe(found: Induction) -> Callable[[Builder], Node]:
        return lambda b: b.emit(
            found.op, sweep.restore(found.start), b.emit(MULTIPLY, trip, sweep.restore(found.step))
        )

    for variable, found in inductions(loop, [again]).items():
        if sweep.residuals.is_in_scope(found.step):
            sweep.residuals.recipes[variable] = recipe(found)


def _spare_data(sweep: Sweep, variable: Node, first: Node, trip: Node) -> None:
    """A carried array that starts as data has no shadow on the first trip, which saves work."""
    shadow = sweep.shadow(variable)
    assert isinstance(shadow, Apply)

    def recipe(b: Builder) -> Node:
        shape = list(map(sweep.restore, shadow.args))
        is_data = b.emit(IS_NULL, sweep.restore_shadow(first))
        is_spared = b.emit(AND, is_data, b.emit(EQUAL, trip, constant(0)))
        return b.branch(
            is_spared,
            lambda: [null(shadow.type)],
            lambda: [b.emit(shadow.op, *shape, type=shadow.type)],
        )[0]

    sweep.residuals.recipes[shadow] = recipe


def _reverse_loop(sweep: Sweep, node: Apply) -> None:
    builder, (body,) = sweep.reverse, node.regions
    branch = final_branch(body)
    jumps = endings(body)
    repeats_if_true = jumps[0].op is REPEAT
    again, leave = jumps if repeats_if_true else jumps[::-1]
    sweep.arriving.update((result, sweep.take(result)) for result in node.results)
    trips = sweep.restore(_count_trips(node))

    mirror = builder.emit(LOOP, trips, attr=node.attr, type=NONE)
    reverse = mirror.add_region()
    trip = reverse.add_parameter(INT, "trip")
    _find_indices(sweep, node, again, trip)

    def carry(like: Node, first: Node | None = None) -> Node:
        """A new variable of the reversed loop, which starts from zero unless told otherwise."""
        mirror.args.append(first or null(like.type))
        return reverse.add_parameter(like.type)

    carried: dict[Location, Node] = {}
    narrow: dict[Location, Scalar] = {}
    # A variable has no adjoint in the last trip, so it takes in that of the result which it
    # becomes. The adjoint of a total is then seen to be the same in all trips.
    results = dict(zip(leave.args, node.results, strict=True))
    for variable, following in zip(body.parameters, again.args, strict=True):
        floats = sweep.activity.floats(variable)
        result = results.pop(following, None) or results.pop(variable, None)
        final = sweep.arriving.get(result, {}) if result and result.type is variable.type else {}
        own = {path: carry(null(leaf), final.get(path)) for path, leaf in floats.items()}
        sweep.arriving[variable] = own
        final.update((path, own[path]) for path in own if path in final)
        carried.update(((variable, path), null(leaf)) for path, leaf in floats.items())

    arrays = sweep.carried[node]
    for variable, first in zip(body.parameters, node.args, strict=True):
        if variable in arrays and sweep.activity.may_lack_shadow(variable):
            _spare_data(sweep, variable, first, trip)
    arriving = {value: carry(value) for value in arrays.values()}

    with sweep.reversing(body, reverse) as adjoints:
        for value, shadow in arriving.items():
            if value in arrays:
                _add_to_shadow(sweep, value, shadow)
            else:
                sweep.residuals.restored[sweep.shadow(value)] = shadow
        # Only the last trip left the loop, so the branch needs no record.
        _reverse_arms(
            sweep, branch, builder.emit(NOT_EQUAL if repeats_if_true else EQUAL, trip, trips)
        )
        sweep.reverse_steps(sweep.steps(body)[:-2])
        variables = len(carried)
        for location, amount in adjoints.items():
            if location not in carried:
                if isinstance(amount.type, Scalar) and amount.type.dtype == np.float32:
                    narrow[location] = amount.type  # a long sum of them would drift
                    amount = builder.emit(CAST, amount, type=Scalar(np.float64))
                amount = builder.emit(ADD, carry(amount), amount)
            carried[location] = amount
        values = list(carried.values())
        values[variables:variables] = map(sweep.restore_shadow, arrays)

        def go_round() -> None:
            builder.repeat(mirror, [builder.emit(SUBTRACT, trip, constant(1)), *values])

        is_first = builder.emit(EQUAL, trip, constant(0))
        builder.branch(is_first, lambda: builder.exit(mirror, values), go_round)
        builder.emit(UNREACHABLE)

    initial: dict[object, Node] = dict(zip(body.parameters, node.args, strict=True))
    amounts, shadows = list(mirror.results), slice(variables, variables + len(arrays))
    for first, shadow in zip(map(initial.__getitem__, arrays), amounts[shadows], strict=True):
        if sweep.activity.has_shadow(first):
            _add_to_shadow(sweep, first, shadow)
    del amounts[shadows]
    for (holder, path), amount in zip(carried, amounts, strict=True):
        if type_ := narrow.get((holder, path)):
            amount = builder.emit(CAST, amount, type=type_)
        sweep.add_at((initial.get(holder, holder), path), amount)


RULES = {
    CALL: ReverseRule(_mirror_call, _reverse_call),
    RETURN: ReverseRule(_mirror_return, _reverse_return),
    IF: ReverseRule(_mirror_construct, _reverse_if),
    LOOP: ReverseRule(_mirror_construct, _reverse_loop),
    EXIT: ReverseRule(_mirror_jump, _reverse_jump),
    REPEAT: ReverseRule(_mirror_jump, _reverse_jump),
}
