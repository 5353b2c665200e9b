"""Arrays that the trips of a loop only add to, as in `force[j] -= f` or `total += row`."""

from collections import defaultdict
from collections.abc import Iterator

from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import subtree
from letrec.parallel.trips import SharedTrip
from letrec.primitives.array import LOAD, STORE, VIEWS, written_arrays
from letrec.primitives.kernel import KERNEL, UPDATE, Fresh, Into
from letrec.primitives.scalar import ADD, SUBTRACT
from letrec.transforms.rewriter import identity


class Additions:
    """To an array that has no other name when the loop starts."""

    def __init__(self, trip: SharedTrip, array: Node) -> None:
        self._users: defaultdict[Node, list[Apply]] = defaultdict(list)
        self._views = {array}
        for node in trip.nodes:
            for arg in node.args:
                self._users[arg].append(node)
            if node.op in VIEWS and node.args[0] in self._views:
                self._views.add(node)

    def are_all_uses(self) -> bool:
        def is_of_elements(use: Apply, view: Node) -> bool:
            return not use.op.roles or view in use.operands(~(Role.VALUE | Role.LAYOUT))

        found = ((use, view) for view in self._views for use in self._users[view])
        uses = {use for use, view in found if use.op not in VIEWS and is_of_elements(use, view)}
        additions = {read: write for read in uses if (write := self._write_of(read))}
        return uses == {*additions, *additions.values()}

    def _write_of(self, read: Apply) -> Apply | None:
        """What puts back in their place the elements that a node reads, with terms added."""
        if read.op is LOAD:
            write = self._use_of_sum(read)
            place = write.args[:-1] if write and write.op is STORE else ()
            write = write if list(map(identity, place)) == list(map(identity, read.args)) else None
        else:
            write = self._update_of(read) if read.op in (KERNEL, UPDATE) else None
        if not write or write.graph is not read.graph:
            return None
        written = (array for node in _between(read, write) for array in written_arrays(node))
        return write if self._views.isdisjoint(written) else None

    def _only_use(self, value: Node) -> Apply | None:
        return self._users[value][0] if len(self._users[value]) == 1 else None

    def _use_of_sum(self, old: Node) -> Apply | None:
        if not (step := self._only_use(old)) or step.type is not old.type:
            return None
        is_step = step.op is ADD or (step.op is SUBTRACT and step.args[0] is old)
        return self._only_use(step) if is_step else None

    def _update_of(self, kernel: Apply) -> Apply | None:
        (body,), (_, inputs, targets) = kernel.regions, kernel.attr.split(kernel.args)
        read = [
            pair for pair in zip(inputs, body.parameters, strict=True) if pair[0] in self._views
        ]
        if kernel.attr.sinks == (Into(add=True),):
            return None if read else kernel
        if len(read) != 1 or self._use_of_sum(read[0][1]) is not body.terminator:
            return None
        if kernel.attr.sinks == (Into(),):
            return kernel if targets == [read[0][0]] else None
        is_new = kernel.attr.sinks == (Fresh(),)
        copy = self._only_use(kernel.results[0]) if is_new else None
        if not (copy and copy.op is UPDATE and copy.attr.sinks == (Into(),)):
            return None
        end, operands = copy.regions[0].terminator, copy.attr.split(copy.args)[1:]
        is_plain = end and end.args == copy.regions[0].parameters
        return copy if is_plain and operands == (list(kernel.results), [read[0][0]]) else None


def _between(first: Apply, last: Apply) -> Iterator[Apply]:
    node = first.next if first is not last else None
    while node and node is not last:
        yield from subtree(node)
        node = node.next
