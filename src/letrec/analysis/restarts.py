"""Whether a call can be dropped half way and started again, with nobody the wiser."""

from _ctypes import CFuncPtr

from letrec.analysis.aliases import Aliases
from letrec.analysis.type_properties import contents
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Graph
from letrec.ir.traversal import functions, nodes_in
from letrec.ir.types import NONE, Array, Handle
from letrec.primitives.host import CALL_HOST


def _shows(node: Apply) -> bool:
    host = node.attr
    is_in_c = isinstance(host.function, CFuncPtr)
    return host.is_callback or host.may_block or is_in_c or node.type is NONE


def has_effects(entry: Graph) -> bool:
    """Whether it prints, calls back, draws or writes arrays. `Sharing` tells of other objects."""
    hosts = [node for node in nodes_in(functions(entry)) if node.op is CALL_HOST]
    if any(map(_shows, hosts)):
        return True
    given = reachable([parameter.type for parameter in entry.parameters], contents)
    if any(isinstance(type_, Handle) for type_ in given):
        return True
    gets_arrays = bool(hosts) or any(isinstance(type_, Array) for type_ in given)
    return gets_arrays and Aliases(entry).writes_outside
