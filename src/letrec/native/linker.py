"""From LLVM text to code that is loaded in this process."""

import itertools
import threading
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from letrec.native.target import Target

lock = threading.RLock()
"""Held while compiling, so that what is made once per process is made once."""
_serial = itertools.count()


@cache
def _features(target: Target) -> str:
    host = llvm.get_host_cpu_features().flatten() if target.cpu == "host" else ""
    return ",".join(filter(None, [host, target.features]))


@cache
def _machine(target: Target, level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name() if target.cpu == "host" else target.cpu,
        features=_features(target),
        opt=level,
        reloc="pic",
        codemodel="small",
    )


@cache
def _jit() -> Any:
    return llvm.create_lljit_compiler(_machine(Target(), 2), use_jit_link=True)


@cache
def vector_bytes(target: Target) -> int:
    """The width of the target's vector registers."""
    enabled = {name[1:]: name[0] == "+" for name in _features(target).split(",") if name}
    return 64 if enabled.get("avx512f") else 32 if enabled.get("avx2") else 16


def assemble(text: str, target: Target) -> bytes:
    """Optimise a module and give its object code."""
    machine = _machine(target, 2)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(2)
        # Kernels are vectorised as they are written, at a fraction of the compile time.
        options.loop_vectorization = options.loop_interleaving = options.loop_unrolling = False
        builder = llvm.create_pass_builder(machine, options)
        passes = builder.getModulePassManager()
        passes.run(module, builder)
        llvm.NewPassManager._dispose(passes)  # llvmlite's own `close` leaks the passes
        passes.detach()
        return bytes(machine.emit_object(module))


class Library:
    """Loaded code, which stays mapped as long as this object lives."""

    def __init__(self, code: bytes, imports: Mapping[str, int], exports: Iterable[str]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in imports.items():
            builder.import_symbol(name, address)
        exports = list(exports)
        for name in exports:
            builder.export_symbol(name)
        self._tracker = builder.link(_jit(), f"letrec{next(_serial)}")
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in exports}

    def pin(self) -> None:
        """Never unmap the code: arrays that call it when freed may outlive every module."""
        self._tracker.detach()
