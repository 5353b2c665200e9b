"""Which stores the lanes can make, and what must be tested for them not to disturb a load.

A trip may write elements of its own, at indices that move with the counters: its *cells*. They stay
in registers until the strip is over, so a strip that is given up has written nothing, and an
element that an inner loop adds to costs no loads and stores.
"""

from collections.abc import Iterator

from letrec.analysis.buffers import disjoint
from letrec.analysis.dependence import Hazard, Subscript, hazards
from letrec.analysis.effects import ELEMENTS
from letrec.dataclass import dataclass
from letrec.ir.control import CALL
from letrec.ir.nodes import Apply, Node
from letrec.primitives.array import LOAD, STORE, indices_of
from letrec.vectorize.divergence import Divergence
from letrec.vectorize.phases import with_callees
from letrec.vectorize.sweeps import Sweeps
from letrec.vectorize.trips import Trip


@dataclass(frozen=True, eq=False)
class TripCell:
    array: Node
    indices: tuple[Node, ...]


class Accesses:
    def __init__(self, trip: Trip, divergence: Divergence, sweeps: Sweeps, lanes: int) -> None:
        self.sweeps = sweeps
        self._trip, self._divergence, self._lanes = trip, divergence, lanes
        self.cells: dict[Apply, TripCell] = {}
        """By the loads and stores that mean them."""
        self.hazards: dict[Apply, list[tuple[TripCell, list[Hazard]]]] = {}
        """For a load or a store, the cells that only a test can tell it from."""
        self.apart: dict[Apply | None, dict[tuple[Node, Node], None]] = {}
        """Arrays that must not overlap: by the load that names one, or by None if all are fixed."""
        accesses = [node for node in divergence.nodes if node.op in (LOAD, STORE)]
        self._stores = [node for node in accesses if node.op is STORE]
        self._find_cells(accesses)
        if self._stores and any(map(divergence.goes_by_lane, accesses)):
            self._refuse(*self._stores)
        self.dense = {node: None for node in accesses if self._is_likely_dense(node)}
        """The accesses along the last axis of an array that the prelude can look at."""
        for access in accesses:
            for swept in sweeps.arrays:
                if swept is not access.args[0]:
                    self._keep_apart(access, swept)
            for cell in dict.fromkeys(self.cells.values()):
                self._keep_from(access, cell)
        for array, writes in self._serial_accesses():
            for access in accesses if writes else self._stores:
                if array is None or array is access.args[0] or divergence.goes_by_lane(access):
                    self._refuse(access)
                self._keep_apart(access, array)  # type: ignore[arg-type]

    @property
    def written(self) -> list[Node]:
        return list(dict.fromkeys(store.args[0] for store in self._stores))

    def _is_likely_dense(self, access: Apply) -> bool:
        steps = list(map(self._divergence.step, indices_of(access)))
        is_along = bool(steps) and steps[-1] in (1, -1) and all(step == 0 for step in steps[:-1])
        return is_along and self._trip.is_fixed(access.args[0])

    def _refuse(self, *accesses: Apply) -> None:
        raise self._trip.conflict(accesses)

    def _find_cells(self, accesses: list[Apply]) -> None:
        trip, phases = self._trip, self._trip.phases
        if self._stores and phases.may_leave and not phases.can_be_dropped:
            self._refuse(*self._stores)
        found: dict[object, TripCell] = {}
        for store in (store for store in self._stores if store.args[0] not in self.sweeps.arrays):
            steps = list(map(self._divergence.step, indices_of(store)))
            if not (trip.is_fixed(store.args[0]) and None not in steps and any(steps)):
                self._refuse(store)
            found.setdefault(self._key(store), TripCell(store.args[0], tuple(indices_of(store))))
        self.cells = {node: found[key] for node in accesses if (key := self._key(node)) in found}

    def _key(self, access: Apply) -> object:
        forms = map(self._trip.forms.of, indices_of(access))
        return access.args[0], *((form.constant, frozenset(form.terms.items())) for form in forms)

    def _keep_from(self, access: Apply, cell: TripCell) -> None:
        if access.args[0] is not cell.array:
            self._keep_apart(access, cell.array)
        elif self.cells.get(access) is not cell:
            ours, theirs = (
                [Subscript(self._trip.forms.of(x), self._divergence.step(x)) for x in indices]
                for indices in (cell.indices, indices_of(access))
            )
            found = hazards(ours, theirs, self._lanes, access.op is LOAD)
            if found == []:
                self._refuse(*(store for store in self._stores if self.cells.get(store) is cell))
            if found:
                self.hazards.setdefault(access, []).append((cell, found))

    def _keep_apart(self, access: Apply, other: Node) -> None:
        array = access.args[0]
        place = None if self._trip.is_fixed(array) else access
        pairs = self.apart.setdefault(place, {})
        if (other, array) not in pairs and (place or not disjoint(array, other)):
            pairs[array, other] = None

    def _serial_accesses(self) -> Iterator[tuple[Node | None, bool]]:
        """The arrays that the serial phase uses, or None for any, and whether it writes them."""
        trip = self._trip
        for node in trip.phases.nodes:
            if node in trip.body.doomed:
                continue
            writes = ELEMENTS in trip.body.effects.writes(node)
            if node.op is LOAD or node.op is STORE:
                yield trip.fixed_array(node.args[0]), writes
            elif writes or _calls_a_load(node):
                yield None, writes


def _calls_a_load(node: Apply) -> bool:
    return node.op is CALL and any(step.op is LOAD for step in with_callees(node))
