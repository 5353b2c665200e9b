"""The stages from an entry to machine code."""

from letrec.entry import Entry
from letrec.native import linker
from letrec.native.accumulation import accumulate_sums
from letrec.native.boundary import reach, wrapper
from letrec.native.executable import Executable
from letrec.native.layout import Layouts
from letrec.native.loader import Image
from letrec.native.lowering.exceptions import explainer, number_sites
from letrec.native.lowering.functions import lower_functions
from letrec.native.lowering.unit import Unit
from letrec.native.ownership import overwritten_fields, place_counts
from letrec.native.target import Target


def build(entry: Entry, target: Target) -> tuple[Executable, str]:
    """The code of an entry, and its LLVM text."""
    function = entry.function
    accumulate_sums(function)
    owned = place_counts(function)
    layouts = Layouts(reach.outgoing(entry), reach.cyclic(function))
    flags = entry.takes_snapshots, entry.mixes_floats
    unit = Unit(
        target, layouts, entry.written, overwritten_fields(function), number_sites(function), *flags
    )
    wrapper.write_wrapper(unit, function, lower_functions(unit, function), owned)
    kernels, text = unit.kernels.text(), unit.module.text()
    image = Image.of(unit.module, linker.assemble(target, kernels, text), wrapper.NAME)
    executable = Executable(image, explainer(unit.sites))
    return executable, f"{text}\n\n; The kernels, a second module.\n\n{kernels}"
