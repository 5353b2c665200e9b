"""Whether a call can be dropped half way and started again, with nobody the wiser."""

import warnings
from _ctypes import CFuncPtr
from collections.abc import Container, Sequence

from letrec.analysis.aliases import OUTSIDE, Aliases, arrays_in
from letrec.analysis.moves import Holder, Location, Slot, with_slots
from letrec.analysis.type_properties import contents
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Graph
from letrec.ir.primitive import Effect, Role
from letrec.ir.traversal import functions, named_graph, nodes_in
from letrec.ir.types import NONE, Array, Handle, Heap, parts
from letrec.primitives.array import written_arrays
from letrec.primitives.derivative import CUSTOM, DIRECTION, REQUESTS
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.heap import field_of
from letrec.primitives.host import CALL_HOST
from letrec.primitives.replay import CHECKPOINT
from letrec.primitives.sharing import TAKE_INTERRUPT

_PASSING_ON = REQUESTS | CUSTOM | {CHECKPOINT, DIRECTION}
"""They write only what their functions do."""


def is_warning(call_out: Apply) -> bool:
    return call_out.attr.function is warnings.warn and not call_out.attr.is_callback


def _shows(call_out: Apply) -> bool:
    host = call_out.attr
    is_in_c = isinstance(host.function, CFuncPtr)
    return host.is_callback or host.may_block or is_in_c or call_out.type is NONE


def has_effects(entry: Graph, *, but_warnings: bool = False) -> bool:
    """Whether it prints, calls back, draws or writes arrays. `Sharing` tells of other objects."""
    hosts = [node for node in nodes_in(functions(entry)) if node.op is CALL_HOST]
    if any(_shows(node) and not (but_warnings and is_warning(node)) for node in hosts):
        return True
    given = reachable([parameter.type for parameter in entry.parameters], contents)
    if any(isinstance(type_, Handle) for type_ in given):
        return True
    gets_arrays = bool(hosts) or any(isinstance(type_, Array) for type_ in given)
    return gets_arrays and _OutsideWrites(entry).writes_outside


def effects_of(entry: Graph, shared: Container[tuple[Heap, str]]) -> set[Apply]:
    """The nodes after which the call can no longer be dropped. Python sees the `shared` fields."""
    outside: set[Location] = set()
    if has_effects(entry) and (writes := _OutsideWrites(entry)).writes_outside:
        outside = writes.destinations([OUTSIDE])

    def is_effect(node: Apply) -> bool:
        if node.op is TAKE_INTERRUPT or (node.op is CALL_HOST and _shows(node)):
            return True
        if node.op in (CALL_HOST, FOREIGN):
            return any(isinstance(part, Handle) for arg in node.args for part in parts(arg.type))
        if node.op.has(Role.WRITTEN) and (field := field_of(node)):
            return field in shared
        is_unknown = node.op.roles is None and not any(map(named_graph, node.args))
        may_write = is_unknown and Effect.WRITE in node.op.effect
        return not outside.isdisjoint(arrays_in(node.args if may_write else written_arrays(node)))

    return set(filter(is_effect, nodes_in(functions(entry))))


class _OutsideWrites(Aliases):
    """For `writes_outside` alone, to which it does not matter who else gets to see an array."""

    def _add_derivative(self, node: Apply) -> None:
        called = list(filter(None, map(named_graph, node.args)))
        operands = [arg for arg in node.args if not named_graph(arg)]
        for function in called[:1]:
            for operand, parameter in zip(operands, function.parameters, strict=False):
                self._mix([operand], [parameter], (parameter, (node,)))
        for index, rule in enumerate(called[1:], 1):  # one may get what another has returned
            self._mix([*operands, *called[:index]], rule.parameters, (node, (index,)))
        self._mix([*operands, *called], [node, *node.results], (node, ()))

    def _add_unknown(self, node: Apply) -> None:
        if node.op in _PASSING_ON:
            self._add_derivative(node)
        elif node.op is CALL_HOST:
            self._come_in([node])
        elif node.op is not FOREIGN:  # which only writes what was made for it
            super()._add_unknown(node)

    def _mix(self, sources: Sequence[Holder], receivers: Sequence[Holder], hub: Location) -> None:
        """Any array of the sources may go to any receiver. Slots that both have need no link."""
        known = set(arrays_in(with_slots(sources)))
        for location in known:
            self.link(location, hub)
        for location in arrays_in(with_slots(receivers)):
            if not (isinstance(location[0], Slot) and location in known):
                self.link(hub, location)
