"""The types of the plan, where a deferred value is a handle: its offset, level and extents."""

from letrec.analysis.moves import Location, leaves_in, slots
from letrec.analysis.type_properties import holding
from letrec.batching.staging import Staging
from letrec.ir.types import INT, Array, Heap, Tuple, Type
from letrec.transforms.forms import LeafForms, Substitute


class Handles(LeafForms):
    name = "handle"

    def __init__(self, staging: Staging) -> None:
        super().__init__()
        self._staging, self._leads_to_handle = staging, holding(self._holds_deferred)

    def _holds_deferred(self, type_: Type) -> bool:
        leaves = leaves_in(slots(type_) if isinstance(type_, Heap) else ())
        return any(self._staging.is_deferred_at(at) for at, _ in leaves)

    def changes(self, heap: Heap) -> bool:
        return self._leads_to_handle(heap)

    def leaf(self, location: Location, type_: Type, is_member: bool) -> Type:
        if not self._staging.is_deferred_at(location):
            return type_
        rank = type_.rank if isinstance(type_, Array) else 0
        return Tuple([INT] * (2 + rank), Substitute(self.name, type_.key))
