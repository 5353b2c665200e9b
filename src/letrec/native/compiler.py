"""The stages from an entry to machine code."""

from typing import TYPE_CHECKING

from letrec import pipeline
from letrec.analysis.effects import assigned_fields
from letrec.analysis.type_properties import TypeProperties, heaps_within
from letrec.host.entry import Entry
from letrec.host.progress import working_on
from letrec.ir.traversal import functions
from letrec.native import Start
from letrec.native.jit import linker, tiers
from letrec.native.jit.loader import Image
from letrec.native.layout import Layouts
from letrec.native.lowering.columns import free_to_turn
from letrec.native.lowering.exceptions import add_tape_sites, explainer, number_sites
from letrec.native.lowering.functions import lower_functions
from letrec.native.lowering.unit import Unit
from letrec.native.python import host, reach, wrapper  # noqa: F401  (host registers a rule)
from letrec.native.python.coherence import Coherence
from letrec.native.python.executable import Executable
from letrec.native.target import Target

if TYPE_CHECKING:
    from letrec.native.lowering.probes import Probes


def build(
    entry: Entry, target: Target, probes: "Probes | None" = None, start: Start = Start.OPTIMISED
) -> tuple[Executable, str]:
    """The code of an entry, and its LLVM text. With `probes`, it can be profiled."""
    function = entry.function
    owned = pipeline.run(pipeline.NATIVE, function)["ownership"]
    layouts = Layouts(reach.outgoing(entry), reach.cyclic(function), entry.sharing.written)
    overwritten = assigned_fields(functions(function), appended=False)
    lent = reach.lent(entry)
    unit = Unit(
        target,
        layouts,
        entry.sharing,
        overwritten,
        number_sites(function),
        entry.takes_snapshots,
        function.parameters[0].type if entry.sharing.bindings else None,
        set(heaps_within(lent, but_columns=True)),
        reach.returning(entry),
        reach.unread(entry),
        probes,
    )
    unit.turning = free_to_turn(function)
    unit.tape_sites = add_tape_sites(function, unit.sites)
    unit.boundary = boundary = Coherence(unit, any(map(TypeProperties().holds_array, lent)))
    wrapper.write_wrapper(boundary, function, lower_functions(unit, function), owned)
    kernels, text = unit.kernels.text(), unit.module.text()
    unit.module.symbols |= unit.kernels.symbols
    working_on("machine code")
    if start is Start.OPTIMISED:
        code, deferred = linker.assemble(target, kernels, text), None
    else:
        code, deferred = tiers.assemble_quickly(target, kernels, text, start is Start.QUICK)
    image = Image.of(unit.module, code, wrapper.NAME)
    executable = Executable(image, explainer(unit.sites), deferred)
    return executable, f"{text}\n\n; The kernels, a second module.\n\n{kernels}"
