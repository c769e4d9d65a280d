"""All that touches llvmlite: compiling IR text to an object, and loading an object."""

import contextlib
import ctypes
import functools
import itertools
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from ..base import DeviceError

_OPTIMISATION = 2
_lock = threading.RLock()
_library_numbers = itertools.count()


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_windows(self) -> bool:
        return "windows" in self.triple

    @property
    def stack_probe(self) -> str:
        """The attribute that makes a function touch each page of a large frame, so that it never skips the guard page.

        On Windows LLVM does so unasked, by the system's __chkstk, and would take this value for a function's name.
        """
        return "" if self.is_windows else '"probe-stack"="inline-asm"'

    @property
    def links_in_one_piece(self) -> bool:
        """Whether JITLink serves. LLVM's older linker may put code and constants over 2 GB apart, and then aborts."""
        return not self.is_windows

    @property
    def vector_bytes(self) -> int:
        enabled = self.features.split(",")
        return 64 if "+avx512vl" in enabled else 32 if "+avx" in enabled else 16

    @property
    def compiler(self) -> str:
        return (
            f"llvmlite {llvmlite.__version__} LLVM {llvm.llvm_version_info} O{_OPTIMISATION} {self} {self.stack_probe}"
        )


@functools.cache
def host() -> Machine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # some platforms tell only the CPU's name
        features = ""
    return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def _target_machine(machine: Machine) -> Any:
    if machine != host():
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    model = "small" if machine.links_in_one_piece else "large"
    return llvm.Target.from_triple(machine.triple).create_target_machine(
        cpu=machine.cpu, features=machine.features, opt=_OPTIMISATION, reloc="pic", codemodel=model
    )


def compile_object(text: str, machine: Machine) -> bytes:
    """Functions that are marked #0 probe the stack, in the machine's way."""
    text += f"\nattributes #0 = {{ nounwind {machine.stack_probe} }}"
    with _lock:
        target = _target_machine(machine)
        context = llvm.create_context()  # types and constants live as long as their context
        with llvm.parse_assembly(text, context) as module:
            module.triple = machine.triple
            module.data_layout = str(target.target_data)
            module.verify()
            tuning = llvm.create_pipeline_tuning_options(speed_level=_OPTIMISATION)
            tuning.loop_vectorization = tuning.slp_vectorization = False  # the code is in vectors already
            tuning.loop_unrolling = tuning.loop_interleaving = False
            builder = llvm.create_pass_builder(target, tuning)
            manager = builder.getModulePassManager()
            manager.run(module, builder)
            _free(manager)
            return bytes(target.emit_object(module))


def _free(manager: Any) -> None:
    """llvmlite up to 0.50 never does, since another base class hides this method: 100 to 200 kB for each kernel."""
    if dispose := getattr(getattr(llvm, "NewPassManager", None), "_dispose", None):
        dispose(manager)
        manager.detach()


@functools.cache
def _engine() -> Any:
    with contextlib.suppress(RuntimeError):  # where the name is another, the interpreter has loaded it already
        llvm.load_library_permanently("ucrtbase.dll" if sys.platform == "win32" else "libm.so.6")
    return llvm.create_lljit_compiler(_target_machine(host()), use_jit_link=host().links_in_one_piece)


def load(code: bytes, entry: str) -> tuple[Callable[..., None], Any]:
    """The function `entry(bytes, int64 *)`, which releases the GIL, and an object that keeps its code loaded."""
    with _lock:
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(entry)
        try:
            # Unlike the older MCJIT, this linker reports an unresolved symbol instead of jumping to zero.
            loaded = library.link(_engine(), f"manyfit{next(_library_numbers)}")
        except RuntimeError as error:
            raise DeviceError(
                f"a CPU kernel could not be linked: {error}. LLVM has written the cause to the standard error stream."
            ) from None
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.POINTER(ctypes.c_int64))(loaded[entry]), loaded
