"""Merging a kernel into the one that reads its arrays.

An input broadcasts against its kernel's extents, and a result against those of the kernel that
reads it. Broadcasting composes, so the reader can take the inputs instead. Shape checks are nodes
of their own and stay where they are.
"""

from collections.abc import Iterator, Sequence

from letrec.analysis.buffers import has_distinct_elements
from letrec.analysis.effects import Effects
from letrec.analysis.footprints import Footprints
from letrec.ir.nodes import Apply, Graph, Node, Parameter
from letrec.ir.traversal import subtree
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.transforms.fusion.definitions import (
    arrays_read,
    blank_filled,
    defined_by,
    definition,
    epochs,
    extents_of,
    inputs_of,
    is_kernel,
    only_stores,
    targets_of,
    uses,
)
from letrec.transforms.fusion.rules import selects_an_input
from letrec.transforms.rewriter import Simplifier
from letrec.transforms.scalar_rules import number

_FARTHEST_SOURCE = 100
MOST_INPUTS = 24
"""Past this many streams a loop runs out of registers, and LLVM slows down."""


def fuse_kernels(simplifier: Simplifier, function: Graph, effects: Effects) -> None:
    if simplifier.manager.holds(function, KERNEL, UPDATE):
        kernels = list(filter(is_kernel, function.walk()))
        fusion = Fusion(simplifier, function, effects)
        with simplifier.step("fuse_kernels", function):
            fusion.run([kernel for kernel in kernels if not selects_an_input(kernel)])


class Fusion:
    """The merging of one function's kernels, inside a transaction."""

    def __init__(self, simplifier: Simplifier, function: Graph, effects: Effects) -> None:
        self.manager, self.effects = simplifier.manager, effects
        self.epoch = epochs(function, effects)
        self.footprints = Footprints(function, thorough=True)

    def run(self, readers: Sequence[Apply]) -> None:
        # Readers go first, so that each body moves once. But a store takes all of a formula or
        # none of it, since the operations that it left out would each need a temporary.
        stores = {reader for reader in readers if reader.op is UPDATE and not defined_by(reader)}
        for reader in sorted(readers, key=lambda reader: reader not in stores)[::-1]:
            while reader in self.manager and (
                source := next((s for s in self.sources(reader) if self.may_merge(s, reader)), None)
            ):
                self.merge(source, reader)

    def sources(self, reader: Apply) -> Iterator[Apply]:
        """The kernels whose bodies would fit into that of `reader`, and not run more often."""
        inputs = inputs_of(reader)
        for value in arrays_read(reader):
            source = definition(self.manager, value) if value.graph is reader.graph else None
            if source and source is not reader and source.graph is reader.graph:
                own, extents = list(map(number, extents_of(source))), extents_of(reader)
                pairs = zip(own, map(number, extents), strict=False)
                repeats = len(own) != len(extents) or any(a == 1 != b for a, b in pairs)
                if not repeats and len({*inputs, *inputs_of(source)}) <= MOST_INPUTS:
                    yield source

    def is_private(self, source: Apply, reader: Apply) -> bool:
        """Whether `source` only defines arrays, and nothing but `reader` uses them."""
        arrays, inputs = defined_by(source), range(len(reader.args) - reader.attr.target_count)
        return bool(arrays) and all(
            user is source or (user is reader and index in inputs and user.args[index] in arrays)
            for array in arrays
            for user, index in uses(self.manager, array)
        )

    def may_merge(self, source: Apply, reader: Apply) -> bool:
        return self.is_private(source, reader) and self.is_undisturbed(source, reader)

    def at_risk(self, source: Apply, store: Apply) -> list[Node]:
        """The inputs of `source` that `store` may overwrite before it has read them.

        In `a += b * c` the target is read in place. But an array from elsewhere may show one
        element in several places.
        """
        targets = targets_of(store)
        return [
            value
            for value in arrays_read(source)
            if not (only_stores(store) and value in targets and has_distinct_elements(value))
            if any(self.footprints.may_meet(value, source, target, store) for target in targets)
        ]

    def is_undisturbed(self, source: Apply, reader: Apply) -> bool:
        """Whether `reader` would find the inputs of `source` as that did."""
        if reader.op is UPDATE and not blank_filled(reader) and self.at_risk(source, reader):
            return False
        return self.is_unchanged_until(source, reader)

    def is_unchanged_until(self, source: Apply, reader: Apply) -> bool:
        """The same, but for what `reader` writes itself."""
        if self.epoch[source] == self.epoch[reader]:
            return True
        node, arrays = source, arrays_read(source)
        for _ in range(_FARTHEST_SOURCE):
            assert node.next
            if (node := node.next) is reader:
                return True
            for step in subtree(node):
                if any(self.footprints.may_change(self.effects, step, x, source) for x in arrays):
                    return False
        return False

    def merge(self, source: Apply, reader: Apply) -> None:
        self.take_body(source, reader, defined_by(source))
        self.manager.remove(source)

    def take_body(self, source: Apply, reader: Apply, arrays: Sequence[Node]) -> None:
        """`reader` computes these arrays, one for each sink of `source`, for itself."""
        manager, (inner,), (body,) = self.manager, source.regions, reader.regions
        extents, inputs, targets = reader.attr.split(reader.args)
        produce, start = inner.terminator, body.body.first
        assert produce and start
        pairs = list(zip(inputs, body.parameters, strict=True))
        kept = [(value, parameter) for value, parameter in pairs if value not in arrays]
        for value, old in zip(inputs_of(source), inner.parameters, strict=True):
            new = next((parameter for known, parameter in kept if known is value), None)
            if new is None:
                new = Parameter(body, old.type, old.name)
                kept.append((value, new))
            manager.redirect(old, new)
        manager.move_nodes(inner, start)
        for value, parameter in pairs:
            if value in arrays:
                manager.redirect(parameter, produce.args[arrays.index(value)])
        manager.set_parameters(body, [parameter for _, parameter in kept])
        manager.set_operands(reader, [*extents, *(value for value, _ in kept), *targets])
