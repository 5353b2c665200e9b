"""Copies a function into single-exit form, whose mirror image is its reverse sweep.

In that form there are no blocks, and control leaves every region at its end and by one level:

- a function ends in its only `return`, and each arm of an `if` in an exit of that `if`;
- a loop body ends in an `if` of which one arm repeats the loop and the other leaves it;
- or else the region diverges: it raises, or never finishes.

The code after a label is placed where all the exits to that label have met, so `if c: return`
followed by more code is a plain `if` with two arms. Where control may be heading for several
places, a construct yields a number that says which, and a later `if` tests it. No code is doubled.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import field

from letrec.analysis.repetition import jumps_out
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import Cloner
from letrec.ir.control import BLOCK, EXIT, IF, LOOP, RAISE, REPEAT, RETURN, UNREACHABLE
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import INT, NONE, Type
from letrec.primitives.scalar import EQUAL, kind_of

_Target = tuple[Primitive, Apply | None]
"""Where a jump goes: its primitive, and the node that it names in the original."""


def single_exit(function: Graph) -> Graph:
    """A copy of `function` in single-exit form. It calls what the original calls."""
    return _Copier(function).copy()


def final_branch(body: Graph) -> Apply:
    """The `if` that ends a loop's body."""
    assert body.terminator and body.terminator.prev
    return body.terminator.prev


def endings(region: Graph) -> list[Apply]:
    """The jumps by which control leaves a region in single-exit form: none if it diverges."""
    last = region.terminator
    assert last
    if region.owner and region.owner.op is LOOP and last.op is UNREACHABLE:
        return [jump for arm in final_branch(region).regions for jump in endings(arm)]
    return [] if last.op in (RAISE, UNREACHABLE) else [last]


@dataclass
class _Heading:
    """Where control is going from the end of a region that has no terminator yet.

    `jumps` counts the original jumps that have met here. With several targets, `choice` holds the
    number of the one that was taken, and the values for the others are `NULL`.
    """

    jumps: Counter[_Target] = field(default_factory=Counter)
    values: dict[_Target, list[Node]] = field(default_factory=dict)
    choice: Node | None = None

    def without(self, target: _Target) -> _Heading:
        jumps = Counter({other: n for other, n in self.jumps.items() if other != target})
        return _Heading(jumps, {other: self.values[other] for other in jumps}, self.choice)


@dataclass
class _Fork:
    """An `if` whose arms are still open, since it may turn out to end a loop's body."""

    node: Apply
    arms: list[_Heading]

    @property
    def jumps(self) -> Counter[_Target]:
        return self.arms[0].jumps + self.arms[1].jumps


class _Copier:
    def __init__(self, function: Graph) -> None:
        self.function = function
        self.builder = Builder(Graph(function.name, function.position))
        self.cloner = Cloner()
        self.copies = self.cloner.values
        self.totals: Counter[_Target] = Counter()
        self.live: set[Graph] = set()  # the regions that some jump leaves
        self.loop_around: dict[Apply, Apply | None] = {}
        self.loop: Apply | None = None  # the original of the innermost loop being copied
        self.numbers: dict[_Target, int] = {}
        self.lasting: set[Node] = set()  # the floats that loops both carry and give as results

    def copy(self) -> Graph:
        copy = self.builder.graph
        copy.result_type = self.function.result_type
        self.survey(self.function, None)
        self.add_parameters(self.function, copy)
        for values in self.merge(self.run(self.function.body.first)).values.values():
            self.builder.emit(RETURN, *values)
        return copy

    def survey(self, region: Graph, loop: Apply | None) -> set[_Target]:
        """Counts the jumps that can be reached, and gives the targets outside `region`."""
        targets: set[_Target] = set()
        for node in region.body:
            if node.op in (EXIT, REPEAT, RETURN):
                self.totals[node.op, node.attr] += 1
                targets.add((node.op, node.attr))
            elif node.op in (IF, BLOCK, LOOP):
                self.loop_around[node] = loop
                for inner in node.regions:
                    targets |= self.survey(inner, node if node.op is LOOP else loop)
                targets -= {(EXIT, node), (REPEAT, node)}
                if node.op is LOOP and not self.totals[REPEAT, node]:
                    self.dissolve(node, loop)
                if not self.totals[EXIT, node]:
                    break
        if targets:
            self.live.add(region)
        return targets

    def dissolve(self, loop: Apply, outer: Apply | None) -> None:
        """A loop that never repeats is copied as a block, so its labels are the outer loop's."""
        for node in loop.regions[0].walk():
            if self.loop_around.get(node) is loop:
                self.loop_around[node] = outer

    def run(self, node: Apply | None) -> _Heading | _Fork:
        """Copies from `node` on, and on from each label as soon as all its exits have met."""
        heading = self.advance(node)
        while target := self.complete_label(heading):
            heading = self.merge(heading)
            if len(heading.jumps) == 1:
                heading = self.advance(self.arrive(target, heading))
            else:
                heading = self.resume_if_taken(target, heading)
        return heading

    def complete_label(self, heading: _Heading | _Fork) -> _Target | None:
        for (op, label), count in heading.jumps.items():
            complete = op is EXIT and count == self.totals[op, label]
            if complete and label and self.loop_around[label] is self.loop:
                return op, label
        return None

    def arrive(self, target: _Target, heading: _Heading) -> Apply | None:
        """Binds the results of a label, and gives the node after it."""
        _, label = target
        assert label
        self.copies.update(zip(label.results, heading.values[target], strict=True))
        return label.next

    def resume_if_taken(self, target: _Target, heading: _Heading) -> _Fork:
        return self.fork(
            self.is_taken(target, heading),
            lambda: self.run(self.arrive(target, heading)),
            lambda: heading.without(target),
        )

    def is_taken(self, target: _Target, heading: _Heading) -> Node:
        assert heading.choice
        return self.builder.emit(EQUAL, heading.choice, self.number(target))

    def number(self, target: _Target) -> Node:
        return constant(self.numbers.setdefault(target, len(self.numbers)))

    def advance(self, node: Apply | None) -> _Heading | _Fork:
        """Copies nodes up to the first that jumps or forks."""
        while node:
            self.builder.position = node.position
            args = [self.copies.get(arg, arg) for arg in node.args]
            if node.op in (EXIT, REPEAT, RETURN):
                return _Heading(Counter([(node.op, node.attr)]), {(node.op, node.attr): args})
            if node.op is LOOP and self.totals[REPEAT, node]:
                return self.copy_loop(node, args)
            if node.op in (BLOCK, LOOP):
                self.copies.update(zip(node.regions[0].parameters, args, strict=True))
                node = node.regions[0].body.first
            elif node.op is IF:
                live = [arm for arm in node.regions if arm in self.live]
                if len(live) == 2:
                    return self.copy_branch(node, args[0])
                node = self.copy_guard(node, args[0], (live or node.regions)[0])
            else:
                self.cloner.copy_nodes([node], self.builder.graph)
                node = node.next
        return _Heading()

    def add_parameters(self, original: Graph, copy: Graph) -> None:
        for parameter in original.parameters:
            self.copies[parameter] = copy.add_parameter(parameter.type, parameter.name)

    def copy_branch(self, node: Apply, test: Node) -> _Fork:
        then, otherwise = (arm.body.first for arm in node.regions)
        return self.fork(test, lambda: self.run(then), lambda: self.run(otherwise))

    def copy_guard(self, node: Apply, test: Node, kept: Graph) -> Apply | None:
        """Copies the arm that diverges. The other arm follows the `if`, one level less deep."""
        guard = self.builder.emit(IF, test, type=NONE)
        for arm in node.regions:
            with self.builder.inside(guard.add_region()):
                if arm is kept:
                    self.builder.exit(guard)
                else:
                    self.run(arm.body.first)
        return kept.body.first

    def fork(self, test: Node, *arms: Callable[[], _Heading | _Fork]) -> _Fork:
        fork = _Fork(self.builder.emit(IF, test, type=NONE), [])
        for arm in arms:
            with self.builder.inside(fork.node.add_region()):
                fork.arms.append(self.merge(arm()))
        if not fork.jumps:
            self.builder.emit(UNREACHABLE)
        return fork

    def merge(self, heading: _Heading | _Fork) -> _Heading:
        if isinstance(heading, _Heading):
            return heading
        arms = zip(heading.node.regions, heading.arms, strict=True)
        return self.leave(heading.node, {arm: end for arm, end in arms if end.jumps})

    def leave(self, construct: Apply, ends: dict[Graph, _Heading]) -> _Heading:
        """Ends each open region with an exit of `construct`, which yields where it was going."""
        merged = _Heading(sum((end.jumps for end in ends.values()), Counter()))
        exits = {
            region: Builder(region, position=construct.position).emit(
                EXIT, attr=construct, type=NONE
            )
            for region in ends
        }

        def result(type_: Type, values: dict[Graph, Node]) -> Node:
            first, *others = values.values()
            inside = first.graph in ends or first.graph in construct.regions
            if not inside and all(other is first for other in others):
                return first
            for region, jump in exits.items():
                jump.args.append(values.get(region) or null(type_))
            return construct.add_result(type_, first.name)

        if len(merged.jumps) > 1:
            merged.choice = result(INT, {region: self.choice(end) for region, end in ends.items()})
        for target in merged.jumps:
            given = {r: end.values[target] for r, end in ends.items() if target in end.jumps}
            merged.values[target] = []
            for index, type_ in enumerate(self.expected(target)):
                values = {region: each[index] for region, each in given.items()}
                if variable := self.unchanged(target, index):
                    values |= {region: variable for region in ends if region not in given}
                merged.values[target].append(result(type_, values))
        return merged

    def unchanged(self, target: _Target, index: int) -> Node | None:
        """What stands for the next value of a variable on the paths that leave its loop.

        If that is the variable itself, both ways out of a trip pass on one value, and so one
        adjoint comes back.
        """
        op, loop = target
        variable = loop.regions[0].parameters[index] if loop and op is REPEAT else None
        return self.copies[variable] if variable in self.lasting else None

    def choice(self, heading: _Heading) -> Node:
        first, *others = heading.jumps
        return heading.choice if others and heading.choice else self.number(first)

    def expected(self, target: _Target) -> list[Type]:
        op, label = target
        if label is None:
            return [self.function.result_type]
        receivers = label.results if op is EXIT else label.regions[0].parameters
        return [receiver.type for receiver in receivers]

    def copy_loop(self, node: Apply, initial: Sequence[Node]) -> _Heading:
        loop = self.builder.emit(LOOP, *initial, attr=node.attr, type=NONE)
        outer, self.loop = self.loop, node
        ends = (jump for jump in node.regions[0].walk() if jump.op is EXIT and jump.attr is node)
        given = {value for jump in (*ends, *jumps_out(node)) for value in jump.args}
        self.lasting.update(
            x for x in node.regions[0].parameters if x in given and kind_of(x) == "f"
        )
        with self.builder.inside(loop.add_region()):
            self.add_parameters(node.regions[0], self.builder.graph)
            after = self.close_loop(loop, (REPEAT, node), self.run(node.regions[0].body.first))
        self.loop = outer
        if not after.jumps:
            self.builder.emit(UNREACHABLE)
        return after

    def close_loop(self, loop: Apply, again: _Target, heading: _Heading | _Fork) -> _Heading:
        if len(heading.jumps) == 1:
            self.builder.repeat(loop, self.merge(heading).values[again])
            return _Heading()
        if not (isinstance(heading, _Fork) and _separates(heading, again)):
            mixed = self.merge(heading)
            same = {self.unchanged(again, i): x for i, x in enumerate(mixed.values[again])}
            for target, values in mixed.values.items():
                if target != again:
                    mixed.values[target] = [same.get(value, value) for value in values]
            heading = self.fork(
                self.is_taken(again, mixed),
                lambda: _Heading(Counter([again]), {again: mixed.values[again]}),
                lambda: mixed.without(again),
            )
        self.builder.emit(UNREACHABLE)
        arms = dict(zip(heading.node.regions, heading.arms, strict=True))
        repeating = next(arm for arm, end in arms.items() if again in end.jumps)
        with self.builder.inside(repeating):
            self.builder.repeat(loop, arms.pop(repeating).values[again])
        return self.leave(loop, arms)


def _separates(fork: _Fork, target: _Target) -> bool:
    """Whether one arm goes only to `target`, and the other never does."""
    holders = [arm for arm in fork.arms if target in arm.jumps]
    return len(holders) == 1 and len(holders[0].jumps) == 1
