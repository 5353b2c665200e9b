"""Records and lists.

The forward sweep does to a shadow what it does to the object, and the reverse sweep undoes that,
so a read is always reversed on a shadow with the shape that it saw. Reading a float adds to the
shadow's slot, and whatever put the float there collects the total.
"""

from collections.abc import Sequence

from letrec.analysis.moves import Slot, accessed_slot, filled_slots
from letrec.autodiff.idioms import accumulate
from letrec.autodiff.leaves import map_leaves, read_leaf
from letrec.autodiff.reverse.sweep import ReverseRule, Sweep
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Record, Scalar
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    NEW_LIST,
    NEW_RECORD,
    POP,
    SET_FIELD,
    SET_ITEM,
)


def _get(builder: Builder, slot: Slot, address: Sequence[Node]) -> Node:
    """Reads a slot. The address is a record, or a list and an index."""
    if isinstance(slot.owner, Record):
        return builder.emit(GET_FIELD, *address, attr=slot.name)
    return builder.emit(GET_ITEM, *address)


def _set(builder: Builder, slot: Slot, address: Sequence[Node], value: Node) -> None:
    if isinstance(slot.owner, Record):
        builder.emit(SET_FIELD, *address, value, attr=slot.name)
    else:
        builder.emit(SET_ITEM, *address, value)


def _address(sweep: Sweep, node: Apply) -> list[Node]:
    """The place in the shadow that corresponds to what `node` reads or writes."""
    indices = node.args[1:2] if node.op in (GET_ITEM, SET_ITEM) else []
    return [sweep.shadow(node.args[0]), *indices]


def _stored_shadow(sweep: Sweep, slot: Slot, value: Node) -> Node:
    """What stands for `value` in a shadow's slot. Its tags say which floats are there."""
    floats = sweep.activity.floats(slot)
    return map_leaves(
        sweep.forward, value, floats, lambda _, leaf: null(leaf.type), rest=sweep.shadow(value)
    )


def _collect(sweep: Sweep, value: Node, stored: Node) -> None:
    """Gives `value` the adjoints that have gathered in the slot that it was put in."""
    for path in sweep.activity.floats(value):
        sweep.add_at((value, path), read_leaf(sweep.reverse, stored, path))


def _mirror_new(sweep: Sweep, node: Apply) -> None:
    if sweep.activity.has_shadow(node):
        contents = zip(filled_slots(node), node.args, strict=True)
        shadows = [_stored_shadow(sweep, slot, value) for slot, value in contents]
        sweep.set_shadow(node, sweep.forward.emit(node.op, *shadows, type=node.type))


def _reverse_new(sweep: Sweep, node: Apply) -> None:
    for index, (slot, value) in enumerate(zip(filled_slots(node), node.args, strict=True)):
        if sweep.activity.floats(value):
            indices = [constant(index)] if node.op is NEW_LIST else []
            _collect(
                sweep, value, _get(sweep.reverse, slot, [sweep.restore_shadow(node), *indices])
            )


def _mirror_get(sweep: Sweep, node: Apply) -> None:
    if sweep.activity.has_shadow(node):
        builder, slot, address = sweep.forward, accessed_slot(node), _address(sweep, node)
        (shadow,) = sweep.if_shadowed(
            builder, node.args[0], address[0], lambda: [_get(builder, slot, address)]
        )
        sweep.set_shadow(node, shadow)


def _reverse_get(sweep: Sweep, node: Apply) -> None:
    builder, slot, adjoint = sweep.reverse, accessed_slot(node), sweep.take(node)
    address = list(map(sweep.restore, _address(sweep, node)))

    def add() -> list[Node]:
        _set(builder, slot, address, accumulate(builder, _get(builder, slot, address), adjoint))
        return []

    sweep.if_shadowed(builder, node.args[0], address[0], add)


def _mirror_set(sweep: Sweep, node: Apply) -> None:
    builder, slot, address = sweep.forward, accessed_slot(node), _address(sweep, node)

    def replace() -> list[Node]:
        old = _get(builder, slot, address)
        _set(builder, slot, address, _stored_shadow(sweep, slot, node.args[-1]))
        return [old]

    # One zero is as good as another, so a slot that holds just a float needs nothing.
    if sweep.touches_shadows(node) and not isinstance(slot.type, Scalar):
        (sweep.displaced[node],) = sweep.if_shadowed(builder, node.args[0], address[0], replace)


def _restore_displaced(sweep: Sweep, node: Apply) -> Node:
    return sweep.restore(sweep.displaced.get(node) or null(accessed_slot(node).type))


def _reverse_set(sweep: Sweep, node: Apply) -> None:
    builder, slot = sweep.reverse, accessed_slot(node)
    address = list(map(sweep.restore, _address(sweep, node)))
    old = _restore_displaced(sweep, node)

    def undo() -> list[Node]:
        stored = _get(builder, slot, address)
        _set(builder, slot, address, old)
        return [stored]

    _collect(sweep, node.args[-1], *sweep.if_shadowed(builder, node.args[0], address[0], undo))


def _mirror_append(sweep: Sweep, node: Apply) -> None:
    items, value = node.args

    def append() -> list[Node]:
        stored = _stored_shadow(sweep, accessed_slot(node), value)
        sweep.forward.emit(APPEND, sweep.shadow(items), stored)
        return []

    if sweep.touches_shadows(node):
        sweep.if_shadowed(sweep.forward, items, sweep.shadow(items), append)


def _pop(sweep: Sweep, builder: Builder, items: Node, shadow: Node) -> Node:
    return sweep.if_shadowed(builder, items, shadow, lambda: [builder.emit(POP, shadow)])[0]


def _reverse_append(sweep: Sweep, node: Apply) -> None:
    items, value = node.args
    _collect(sweep, value, _pop(sweep, sweep.reverse, items, sweep.restore_shadow(items)))


def _mirror_pop(sweep: Sweep, node: Apply) -> None:
    if sweep.touches_shadows(node):
        popped = _pop(sweep, sweep.forward, node.args[0], sweep.shadow(node.args[0]))
        if not isinstance(node.type, Scalar):
            sweep.displaced[node] = popped
            sweep.set_shadow(node, popped)


def _reverse_pop(sweep: Sweep, node: Apply) -> None:
    builder, (items,), adjoint = sweep.reverse, node.args, sweep.take(node)
    shadow, popped = sweep.restore_shadow(items), _restore_displaced(sweep, node)

    def put_back() -> list[Node]:
        builder.emit(APPEND, shadow, accumulate(builder, popped, adjoint))
        return []

    sweep.if_shadowed(builder, items, shadow, put_back)


RULES = {
    **dict.fromkeys((NEW_RECORD, NEW_LIST), ReverseRule(_mirror_new, _reverse_new)),
    **dict.fromkeys((GET_FIELD, GET_ITEM), ReverseRule(_mirror_get, _reverse_get)),
    **dict.fromkeys((SET_FIELD, SET_ITEM), ReverseRule(_mirror_set, _reverse_set)),
    APPEND: ReverseRule(_mirror_append, _reverse_append),
    POP: ReverseRule(_mirror_pop, _reverse_pop),
}
