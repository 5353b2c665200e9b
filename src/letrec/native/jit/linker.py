"""From LLVM text to code that is loaded in this process."""

import ctypes
import hashlib
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from letrec.cache import environment, folder
from letrec.host.progress import working_on
from letrec.locks import compiling, held_over_fork, uninterrupted
from letrec.native.jit.crew import side_by_side
from letrec.native.target import Target

# Code is unloaded by whichever thread drops it, under llvmlite's own lock.
held_over_fork.append(llvm.ffi.lib._lock._lock)
_serial = itertools.count()
_OWN_SOURCE = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
PREBUILT = Path(__file__).with_name("prebuilt")
"""Entries of the cache that were compiled when letrec was installed."""
_LENGTH_SIZE = 8
_LONGEST_WHOLE = 700_000
"""Characters of a program. Up to here it is optimised as one, and so inlined at will."""
_SLOW_AT_CROSSING_JUMPS = {"skylake", "skylake-avx512", "cascadelake", "cooperlake"}
"""These decode a jump afresh each time if it touches a 32-byte boundary: Intel's JCC erratum."""


class Effort(IntEnum):
    """What LLVM does with a module."""

    QUICK = 0
    """No optimisation, and its fastest way to choose instructions and registers."""
    TIDY = 1
    """A few cheap passes. They do for tuned code, and for that in which nothing repeats."""
    FULL = 2


Part = tuple[str, Effort]


def _features(target: Target) -> str:
    """What the host lacks is switched off, because the code is going to run on it."""
    host = llvm.get_host_cpu_features()
    asked = [feature.strip() for feature in target.features.split(",") if feature.strip()]
    for feature in asked:
        if feature[0] not in "+-" or feature[1:] not in host:
            raise ValueError(f"{feature!r} is not + or - and the name of a processor feature")
        if feature[0] == "+" and not host[feature[1:]]:
            raise ValueError(f"this processor lacks the feature {feature[1:]!r}")
    # LLVM aborts without "64bit", which a CPU name that it does not know would leave out.
    given = [name for name in host if host[name] and (target.cpu == "host" or name == "64bit")]
    lacking = [name for name in host if not host[name]]
    return ",".join([*(f"+{name}" for name in given), *(f"-{name}" for name in lacking), *asked])


@cache
def identity(target: Target) -> tuple[Any, ...]:
    """All that the machine code for a target depends on, besides its text and this file."""
    versions = llvmlite.__version__, llvm.llvm_version_info, llvm.get_default_triple()
    return *versions, llvm.get_host_cpu_name(), target.cpu, _features(target)


@cache
def _initialise() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if llvm.get_host_cpu_name() in _SLOW_AT_CROSSING_JUMPS:
        llvm.set_option("", "-x86-branches-within-32B-boundaries")  # LLVM has no narrower switch


@cache
def _machine(target: Target, thread: int, is_quick: bool) -> Any:
    _initialise()
    return llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name() if target.cpu == "host" else target.cpu,
        features=_features(target),
        opt=0 if is_quick else 2,
        reloc="pic",
        codemodel="small",
    )


@cache
def _jit() -> Any:
    return llvm.create_lljit_compiler(_machine(Target(), 0, False), use_jit_link=True)


@cache
@uninterrupted()
def _probe(target: Target) -> str:
    """LLVM only tells what a target has by using it."""
    probe = """define void @probe(ptr %p, ptr %q) "prefer-vector-width"="512" {
        %x = load <16 x i32>, ptr %p
        %y = mul <16 x i32> %x, %x
        store <16 x i32> %y, ptr %p
        %a = load double, ptr %q
        %b = call double @llvm.fmuladd(double %a, double %a, double %a)
        store double %b, ptr %q
        ret void }"""
    machine = _machine(target, 0, True)
    with compiling, llvm.create_context() as context, _parse(probe, machine, context) as module:
        return str(machine.emit_assembly(module))


def vector_bytes(target: Target) -> int:
    """The width of the target's vector registers."""
    return 64 if "%zmm" in (code := _probe(target)) else 32 if "%ymm" in code else 16


def has_fma(target: Target) -> bool:
    return "fmadd" in _probe(target)


def _unlocked(name: str, *args: Any) -> Any:
    """A call outside llvmlite's lock. LLVM needs none between contexts and target machines."""
    return getattr(llvm.ffi.lib, f"LLVMPY_{name}")._cfn(*args)


def _run(passes: Any, module: Any, builder: Any) -> None:
    _unlocked("RunNewModulePassManager", passes, module, builder)
    llvm.NewPassManager._dispose(passes)  # llvmlite's own `close` leaks the passes
    passes.detach()


def _parse(text: str, machine: Any, context: Any) -> Any:
    module = llvm.parse_assembly(text, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return module


def _promote(module: Any, machine: Any) -> None:
    """Variables in registers spare the code generator more than this pass takes."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    _run(passes, module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))


def _tidy(module: Any, machine: Any) -> None:
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.add_tail_call_elimination_pass()
    _run(passes, module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)))


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(2)
    options.loop_vectorization = options.loop_interleaving = options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    _run(builder.getModulePassManager(), module, builder)


def _emit(module: Any, machine: Any) -> bytes:
    lib = llvm.ffi.lib
    with llvm.ffi.OutputString() as error:
        if not (buffer := _unlocked("TargetMachineEmitToMemory", machine, module, 1, error)):
            raise RuntimeError(str(error))
    code = ctypes.string_at(lib.LLVMPY_GetBufferStart(buffer), lib.LLVMPY_GetBufferSize(buffer))
    lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code


def assemble(target: Target, tuned: str, program: str = "") -> bytes:
    """The code of two modules, as a series of object files.

    Only `program` goes through LLVM's optimiser. `tuned` is code that was written as it should
    run, vectors included.
    """
    if not program:
        return compile_parts(target, [(tuned, Effort.TIDY)])
    return compile_parts(target, [*parts_of_program(program), *parts_of_kernels(target, tuned)])


def parts_of_program(text: str) -> list[Part]:
    from letrec.native.jit.parts import Parts, repeats

    if len(text) <= _LONGEST_WHOLE:
        return [(text, Effort.FULL)]
    return [(part, Effort.FULL if repeats(part) else Effort.TIDY) for part in Parts(text).cut()]


def parts_of_kernels(target: Target, text: str) -> list[Part]:
    from letrec.native.jit.parts import Parts

    texts = Parts(text, shares_routines=True).cut(partial(_is_shipped, target))
    return [(part, Effort.TIDY) for part in texts]


def assemble_singly(target: Target, tuned: str) -> None:
    """Put each function in the cache by itself. If these are shipped, `assemble` looks for them."""
    from letrec.native.jit.parts import Parts

    texts = Parts(tuned, shares_routines=True).singly()
    compile_parts(target, [(text, Effort.TIDY) for text in texts])


def compile_parts(target: Target, parts: Iterable[Part]) -> bytes:
    """A series of object files, each of which is cached by its text.

    That serves a program that has been edited or moved in its file, and one that cannot be cached
    as a whole.
    """
    named = {_name(target, *part): part for part in parts}
    codes = {name: _kept(name) for name in named}
    missing = [name for name in named if not codes[name]]
    missing.sort(key=lambda name: -len(named[name][0]) * named[name][1])

    def generate(name: str, thread: int) -> None:
        text, effort = named[name]
        codes[name] = _generate(_machine(target, thread, effort is Effort.QUICK), text, effort)
        done = sum(map(bool, codes.values()))
        working_on(f"machine code, {done} of {len(codes)} parts done")

    _initialise()
    side_by_side(generate, missing)
    if missing and environment.is_file_as_imported(__file__):
        folder.write_all({name: (None, codes[name]) for name in missing})
    return b"".join(len(code).to_bytes(_LENGTH_SIZE) + code for code in codes.values())


def _name(target: Target, text: str, effort: Effort) -> str:
    digest = hashlib.sha256(text.encode()).hexdigest()
    return f"object-{folder.digest(identity(target), _OWN_SOURCE, digest, effort)}"


def _is_shipped(target: Target, text: str) -> bool:
    return bool(folder.read_shipped(PREBUILT, _name(target, text, Effort.TIDY)))


def is_kept(target: Target, part: Part) -> bool:
    return bool(_kept(_name(target, *part)))


def _kept(name: str) -> bytes:
    if entry := folder.read_shipped(PREBUILT, name):
        return entry[1]
    if entry := folder.read(name):
        folder.mark_used(name)
    return entry[1] if entry else b""


@uninterrupted()  # llvmlite would free twice what LLVM had just taken over
def _generate(machine: Any, text: str, effort: Effort) -> bytes:
    with llvm.create_context() as context, _parse(text, machine, context) as module:
        (_promote, _tidy, _optimise)[effort](module, machine)
        return _emit(module, machine)


def _files(code: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(code):
        length = int.from_bytes(code[start : (start := start + _LENGTH_SIZE)])
        yield code[start : (start := start + length)]


def _is_under_perf() -> bool:
    """The switches are CPython's own."""
    is_asked = os.environ.get("PYTHONPERFSUPPORT", "") not in ("", "0") or "perf" in sys._xoptions
    return is_asked and sys.platform == "linux"


class Library:
    """Loaded code, which stays mapped as long as this object lives."""

    @uninterrupted()
    def __init__(self, code: bytes, imports: Mapping[str, int], exports: Iterable[str]) -> None:
        builder, files = llvm.JITLibraryBuilder().add_current_process(), list(_files(code))
        for file in files:
            builder.add_object_img(file)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        exports = list(exports)
        if is_watched := _is_under_perf():
            from letrec.native.jit import perf

            exports = list({*exports, *(name for file in files for name in perf.exports_of(file))})
        for name in exports:
            builder.export_symbol(name)
        self._tracker = builder.link(_jit(), f"letrec{next(_serial)}")
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in exports}
        for file in files if is_watched else ():
            perf.announce(file, self.addresses)

    def pin(self) -> None:
        """Never unmap the code: arrays that call it when freed may outlive every module."""
        self._tracker.detach()
