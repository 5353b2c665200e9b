"""Which arrays may be in another order than C's, and where a program can see that."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from letrec.analysis.aliases import Aliases, arrays_in
from letrec.analysis.moves import Location, all_leaves, type_of, whole, with_slots
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import named_graph, nodes_in
from letrec.ir.types import Array
from letrec.primitives import array


def _reorders(view: Apply) -> bool:
    if view.op is array.TRANSPOSE:
        return list(view.attr) != sorted(view.attr)
    return view.op is array.RESTRIDE


def _has_order(location: Location) -> bool:
    holder, path = location
    leaf = all_leaves(type_of(holder)).get(path)
    return isinstance(leaf, Array) and leaf.rank > 1


def is_mark(value: Node) -> bool:
    return value.is_call(array.IN_ORDER)


class Orders:
    """An array is *regular* if each of its axes lies inside those before it, as in C order."""

    def __init__(self, entry: Graph, marks: Sequence[Apply]) -> None:
        self._marks, self._aliases = marks, Aliases(entry)
        self._given = set(arrays_in(with_slots(entry.parameters)))
        self._reordered: list[Location] = []
        self._onward: defaultdict[Location, list[Location]] = defaultdict(list)
        """Where an array that is not regular can make another so."""
        for source, receiver in self._aliases.moved:
            self._onward[source].append(receiver)
        for node, locations in self._aliases.crossings.items():
            if not any(map(named_graph, node.args)):  # arrays may come from Python
                self._reordered += arrays_in(with_slots([node, *node.results]))
            self._onward[node, ()] += locations
            for location in locations:
                self._onward[location].append((node, ()))
        self._seen = self._aliases.sources(self._aliases.exposed) | self._scan()

    def _scan(self) -> set[Location]:
        """Follows views and marks, and gives the arrays whose order decides what the program does.

        Whether it takes a view or a copy matters only if one of the two is written.
        """
        asked: list[Location] = []
        shared: list[Location] = []
        written = list(self._aliases.written)
        for node in nodes_in(self._aliases.functions):
            written += map(whole, array.written_arrays(node))
            if node.op in array.VIEWS or is_mark(node):
                for location in arrays_in(with_slots(node.args)):
                    self._onward[location].append(whole(node))
                self._reordered += [whole(node)] if _reorders(node) else []
            elif node.attr is array.SPARES_A_COPY:
                shared += map(whole, node.operands(Role.LAYOUT))
            elif node.op is not array.WRITABLE and node.attr is not array.UNLESS_SAME:
                asked += map(whole, node.operands(Role.LAYOUT) if node.op.roles else ())
        sources = self._aliases.sources
        return sources(asked) | sources(shared) & sources(written)

    def _spread(self, start: Collection[Location]) -> set[Location]:
        def onward(location: Location) -> Iterator[Location]:
            return (at for at in self._onward.get(location, ()) if not at[1] or _has_order(at))

        return set(reachable(filter(_has_order, start), onward))

    def irregular(self, assumed: Collection[Location]) -> set[Location]:
        """The arrays that may not be regular, if the `assumed` ones among the arguments are."""
        return self._spread([*self._reordered, *self._given.difference(assumed)])

    def needed(self, irregular: Collection[Location]) -> set[Apply]:
        """The marks that can be seen, and may not give C order."""
        waiting = {whole(mark): mark for mark in self._marks if whole(mark) in irregular}
        needed, seen = set(), self._seen
        while found := [waiting.pop(at) for at in list(waiting) if at in seen]:
            needed.update(found)
            models = [model for mark in reachable(found, _marked_models) for model in mark.args[1:]]
            asked = arrays_in(with_slots(model for model in models if not is_mark(model)))
            seen = self._aliases.sources(at for at in asked if at in irregular)
        return needed

    def deciding(self) -> set[Location]:
        """The arrays among the arguments whose order may become that of one that is seen."""
        needed = set(map(whole, self.needed(self.irregular(()))))
        return {at for at in self._given if needed and not needed.isdisjoint(self._spread([at]))}


def _marked_models(mark: Apply) -> Iterator[Apply]:
    """A model that is itself marked gives its order without being arranged."""
    return (model for model in mark.args[1:] if isinstance(model, Apply) and is_mark(model))
