"""The stages from an entry to a builtin function."""

from collections.abc import Callable
from typing import Any

from letrec.entry import Entry
from letrec.locks import compiling
from letrec.native import linker
from letrec.native.boundary import reach, wrapper
from letrec.native.capi import MethodDefinition
from letrec.native.layout import Layouts
from letrec.native.loader import RUNTIME, Image
from letrec.native.lowering.exceptions import Explainer, number_sites
from letrec.native.lowering.functions import lower_functions
from letrec.native.lowering.unit import Unit
from letrec.native.ownership import place_counts
from letrec.native.target import Target


class _Program(Explainer):
    """The `self` of a builtin function. It keeps alive the code and the objects that code names."""

    def __init__(self, unit: Unit, image: Image) -> None:
        super().__init__(unit.sites)
        self.library, self.image = image.link(RUNTIME.addresses()), image
        self.definition = MethodDefinition(self.library.addresses[wrapper.NAME])


def build(entry: Entry, target: Target) -> tuple[Callable[..., Any], str]:
    """The function that runs an entry, and its LLVM text."""
    function = entry.function
    owned = place_counts(function)
    unit = Unit(target, Layouts(reach.outgoing(entry)), entry.written, number_sites(function))
    wrapper.write_wrapper(unit, function, lower_functions(unit, function), owned)
    kernels, text = unit.kernels.text(), unit.module.text()
    with compiling:
        code = linker.assemble(target, kernels, text)
        program = _Program(unit, Image.of(unit.module, code, wrapper.NAME))
    return program.definition.bind(
        program
    ), f"{text}\n\n; The kernels, a second module.\n\n{kernels}"
