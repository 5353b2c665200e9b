"""Fusion after the last derivative has been taken.

No array is now kept for a reverse sweep that the program does not show, a maximum may compute what
it compares, and which memory a kernel writes may be chosen at run time.
"""

from collections.abc import Sequence
from functools import partial, reduce

from letrec.analysis.buffers import base
from letrec.analysis.effects import Effects
from letrec.analysis.extents import origin_of_extent
from letrec.ir.control import LOOP
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node, Result
from letrec.ir.primitive import Primitive
from letrec.ir.traversal import ancestor_in
from letrec.ir.types import BOOL, INT, Array, same_representation
from letrec.primitives import scalar as s
from letrec.primitives.array import (
    CLASHES,
    EXPAND,
    INDEX,
    MATMUL,
    OVERLAPS,
    SLICE,
    TRANSPOSE,
    UNSET,
    ZEROS,
    real_views,
)
from letrec.primitives.kernel import (
    KERNEL,
    UPDATE,
    Fresh,
    Kernel,
    Reduce,
    element_type,
    emit_kernel,
    inline_body,
)
from letrec.transforms.fusion.definitions import (
    are_same,
    arrays_read,
    blank_filled,
    copy,
    copy_into,
    extents_of,
    has_one,
    inputs_of,
    is_kernel,
    is_reread,
    only_stores,
    own_extents,
    part_of,
    targets_of,
    unparted,
)
from letrec.transforms.fusion.merging import Fusion
from letrec.transforms.fusion.pieces import read_pieces
from letrec.transforms.fusion.products import store_products
from letrec.transforms.rewriter import Simplifier
from letrec.transforms.scalar_rules import number

_MOST_TESTS = 4
"""With more views than this at risk, the arrays that they are views of are tested instead."""
_MOST_REPEATED_STEPS = 3
_CHEAP = frozenset({s.ADD, s.SUBTRACT, s.MULTIPLY, s.NEGATIVE, s.ABSOLUTE, s.CAST, s.SELECT})
_SIGN_TESTS = s.GREATER, s.LESS_EQUAL, s.EQUAL, s.NOT_EQUAL

_Test = tuple[Primitive, Node, Node]


def fuse_finally(simplifier: Simplifier, function: Graph, effects: Effects) -> None:
    manager = simplifier.manager

    def kernels() -> list[Apply]:
        return list(filter(is_kernel, function.walk()))

    if not manager.holds(function, KERNEL, UPDATE):
        return
    with simplifier.step("products_of_formulas", function):
        for product in [node for node in function.walk() if node.op is MATMUL]:
            _reduce_instead(manager, product)
    fusion = _FinalFusion(simplifier, function, effects)
    with simplifier.step("repeat_cheap_kernels", function):
        for kernel in reversed(kernels()):
            fusion.repeat_if_cheap(kernel)
    with simplifier.step("fuse_finally", function):
        fusion.run(kernels())
        for kernel in kernels():
            fusion.join(kernel)
        for kernel in kernels():
            if blank := blank_filled(kernel):
                manager.set_attribute(blank, UNSET)
            elif only_stores(kernel):
                fusion.store_directly(kernel)
        for kernel in kernels():
            strided = [x for x in arrays_read(kernel) if _is_strided(x) and is_reread(x, kernel)]
            _copy_inputs(manager, kernel, [*strided, *_rows_of_a_time_step(kernel)])
            _search_instead(manager, kernel)
    with simplifier.step("read_pieces", function):
        read_pieces(simplifier, function, effects)
    with simplifier.step("store_products", function):
        store_products(manager, function, effects)


def _is_strided(array: Node) -> bool:
    """Whether a view's last axis is known not to be that of the array which it shows."""
    assert isinstance(array.type, Array)
    axis = array.type.rank - 1
    if axis < 0 or has_one(array, axis):
        return False
    while isinstance(array, Apply) and array.op in (EXPAND, INDEX, SLICE, TRANSPOSE):
        if array.op is SLICE and array.attr == axis:
            if number(array.args[3]) not in (1, None):
                return True
        elif isinstance(origin := origin_of_extent(array, axis), tuple):
            axis = origin[1]
        array = array.args[0]
    return isinstance(array.type, Array) and axis != array.type.rank - 1


def _rows_of_a_time_step(kernel: Apply) -> list[Node]:
    """Such as `a[k]` in a loop of `a = a - a[k]`. With a copy of it, `a` can be overwritten."""
    if kernel.op is not KERNEL or kernel.attr.sinks != (Fresh(),):
        return []
    inputs, (result,) = arrays_read(kernel), kernel.results
    owner = kernel.graph.owner if kernel.graph else None
    variables = owner.regions[0].parameters if owner and owner.op is LOOP else []
    heirs = [x for x in variables if x in inputs and x.type is result.type]
    return [x for x in inputs if x not in heirs and base(x) in heirs and is_reread(x, kernel)]


def _search_instead(manager: Manager, kernel: Apply) -> None:
    """A count that is only compared with zero may stop at one."""
    produce = kernel.regions[0].terminator
    if kernel.attr.sinks != (Reduce(s.ADD),) or not produce:
        return
    (count,), (term,) = kernel.results, produce.args
    if not (isinstance(term, Apply) and term.op is s.CAST and same_representation(term.type, INT)):
        return
    tests = (x.op in _SIGN_TESTS and number(x.args[1]) == 0 for x, _ in manager.users(count))
    if same_representation(term.args[0].type, BOOL) and all(tests):
        assert kernel.next
        found = Result(kernel, element_type(term.args[0].type))
        manager.set_operands(produce, term.args)
        manager.set_attribute(kernel, Kernel(kernel.attr.rank, (Reduce(s.MAXIMUM),)))
        manager.set_results(kernel, [count, found])
        manager.redirect(count, manager.builder(kernel.next).emit(s.CAST, found, type=count.type))
        manager.set_results(kernel, [found])


def _copy_inputs(manager: Manager, kernel: Apply, arrays: Sequence[Node]) -> None:
    b, (extents, inputs, targets) = manager.builder(kernel), kernel.attr.split(kernel.args)
    copies = {array: copy(b, own_extents(array, kernel), array) for array in dict.fromkeys(arrays)}
    if copies:
        manager.set_operands(kernel, [*extents, *(copies.get(x, x) for x in inputs), *targets])


def _reduce_instead(manager: Manager, product: Apply) -> None:
    """`formula @ x` and `x @ formula` are sums of products, which need no matrix in memory."""
    for side, (matrix, vector) in enumerate((product.args, product.args[::-1])):
        source = matrix.source if isinstance(matrix, Result) else None
        if not (source and source.op is KERNEL and source.attr.sinks == (Fresh(),)):
            continue
        is_private = manager.use_count(matrix) == 1 and source.graph is product.graph
        if is_private and has_one(vector, 1 - side):
            b = manager.builder(product)
            factors = [matrix, b.emit(TRANSPOSE, vector, attr=(1, 0))]
            sinks = [Reduce(s.ADD, (1 - side,))]
            (sums,) = emit_kernel(
                b, extents_of(source), factors, sinks, lambda *x, b=b: [b.emit(s.MULTIPLY, *x)]
            )
            manager.redirect(product, sums)
            return


def _are_all_of(targets: Sequence[Node], array: Node, rank: int) -> bool:
    assert isinstance(array.type, Array)
    is_each = len(targets) == 1 + array.type.is_complex and array.type.rank == rank
    return is_each and all(unparted(target) is array for target in targets)


def _tests_of_overlap(target: Node, read: Sequence[Node]) -> list[_Test] | None:
    """None for a stencil on its own array, which is all but sure to overlap."""
    views = dict.fromkeys(read)
    if len(views) <= _MOST_TESTS:
        return [(CLASHES, target, view) for view in views]
    bases = dict.fromkeys(base(view) for view in views if view is not target)
    if base(target) in bases:
        return None
    in_place: list[_Test] = [(CLASHES, target, target)] if target in views else []
    return [*in_place, *((OVERLAPS, target, array) for array in bases)]


class _FinalFusion(Fusion):
    def repeat_if_cheap(self, kernel: Apply) -> None:
        """Each reader gets its own copy of a kernel that costs no more than reading its result."""
        if kernel.op is not KERNEL or kernel.attr.sinks != (Fresh(),):
            return
        manager, (*steps, _), (result,) = self.manager, kernel.regions[0].body, kernel.results
        streams = [array for array in arrays_read(kernel) if not is_reread(array, kernel)]
        if len(streams) > 1 or len(steps) > _MOST_REPEATED_STEPS or any(map(_is_strided, streams)):
            return
        readers = dict.fromkeys(user for user, _ in manager.users(result))
        if not _CHEAP.issuperset(step.op for step in steps) or not all(
            is_kernel(reader)
            and result not in targets_of(reader)
            and kernel in self.sources(reader)
            and self.is_undisturbed(kernel, reader)
            for reader in readers
        ):
            return
        b, operands = manager.builder(kernel), (extents_of(kernel), inputs_of(kernel))
        for reader in list(readers)[1:]:
            (twin,) = emit_kernel(b, *operands, [Fresh()], lambda *x: inline_body(b, kernel, x))
            assert isinstance(twin, Result)
            self.epoch[twin.source] = self.epoch[kernel]
            manager.set_operands(reader, [twin if arg is result else arg for arg in reader.args])

    def join(self, reader: Apply) -> None:
        """A kernel takes in one over the same extents whose results are not needed before it."""
        manager = self.manager
        while reader in manager and reader.op is KERNEL:
            source = next((x for x in self.sources(reader) if self._may_join(x, reader)), None)
            if source is None:
                return
            own, produce = source.regions[0].terminator, reader.regions[0].terminator
            assert own and produce
            self.take_body(source, reader, source.results)
            moved = [Result(reader, result.type, result.name) for result in source.results]
            manager.set_attribute(
                reader, Kernel(reader.attr.rank, reader.attr.sinks + source.attr.sinks)
            )
            manager.set_operands(produce, [*produce.args, *own.args])
            manager.set_results(reader, [*reader.results, *moved])
            for old, new in zip(source.results, moved, strict=True):
                manager.redirect(old, new)
            manager.remove(source)

    def _may_join(self, source: Apply, reader: Apply) -> bool:
        def can_wait(sink: object, user: Apply) -> bool:
            place = ancestor_in(reader.graph, user)
            return sink == Fresh() if user is reader else bool(place and place.order > reader.order)

        return (
            source.op is KERNEL
            and self.epoch[source] == self.epoch[reader]
            and are_same(extents_of(source), extents_of(reader))
            and all(
                can_wait(sink, user)
                for sink, result in zip(source.attr.sinks, source.results, strict=True)
                for user, _ in self.manager.users(result)
            )
        )

    def store_directly(self, store: Apply) -> None:
        """A formula goes straight into its target, unless a test finds that they overlap."""
        targets = targets_of(store)
        target = unparted(targets[0])
        sources = [
            source
            for source in self.sources(store)
            if self.is_private(source, store) and self.epoch[source] == self.epoch[store]
        ]
        if not (sources and _are_all_of(targets, target, store.attr.rank)):
            return
        risky = self.at_risk(sources[0], store)
        # A row or a column is quicker to copy than to test, and often lies among the targets.
        small = [array for array in risky if is_reread(array, store)]
        tests = _tests_of_overlap(target, [unparted(x) for x in risky if x not in small])
        if tests is None:
            return
        self.merge(sources[0], store)
        _copy_inputs(self.manager, store, small)
        if tests:
            b = self.manager.builder(store)
            clashes = reduce(partial(b.emit, s.OR), [b.emit(*test) for test in tests])
            spared = self._spared(store, target, clashes)
            self.manager.set_operands(store, [*extents_of(store), *inputs_of(store), *spared])

    def _spared(self, store: Apply, target: Node, clashes: Node) -> list[Node]:
        """Targets that are a temporary if `clashes` holds, which is then copied afterwards."""
        assert store.next
        b, after = self.manager.builder(store), self.manager.builder(store.next)
        extents, targets = extents_of(store), targets_of(store)
        (chosen,) = b.branch(
            clashes,
            lambda: [b.emit(ZEROS, *extents, attr=UNSET, type=target.type)],
            lambda: [target],
        )
        parts = real_views(b, chosen)
        parts = parts[::-1] if part_of(targets[0]) == "imag" else parts
        after.branch(clashes, lambda: copy_into(after, extents, parts, targets))
        return parts
