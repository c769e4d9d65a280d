"""NVRTC, which needs no GPU."""

import contextlib
import functools
from collections.abc import Sequence
from typing import TextIO

from ... import _lang as lang
from ..base import DeviceError
from ..cache import cached
from .source import source_text

INSTALL = 'Install manyfit with its "cuda13" extra, or "cuda12" if nvidia-smi shows CUDA 12: pip install ".[cuda13]".'
FOR_DATA_CENTRES = "sm_80", "sm_90", "sm_100"


def target_for(units: int, on_chip_bytes: int, arch: str = "sm_90") -> lang.Target:
    return lang.Target(
        is_cpu=False,
        max_lanes=1024,
        shuffle_width=32,
        on_chip_bytes=on_chip_bytes,
        units=units,
        has_launch_barrier=True,
        has_tensor_cores=arch in (*FOR_DATA_CENTRES, "sm_103"),  # on the others TF32 has float32's rate
    )


@functools.cache
def version() -> tuple[int, int]:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f"CUDA's compiler, NVRTC, is missing ({error}). {INSTALL}") from None
    return major, minor


def arch_for(major: int, minor: int) -> str | None:
    """The newest architecture that NVRTC knows and a GPU of this compute capability runs."""
    from cuda.bindings import nvrtc

    _, known = nvrtc.nvrtcGetSupportedArchs()
    usable = [number for number in known if number // 10 == major and number % 10 <= minor]
    return f"sm_{max(usable)}" if usable else None


def compile_cubin(kernels: Sequence[lang.Kernel], arch: str, report: TextIO | None = None) -> bytes:
    """Machine code for `arch`, such as "sm_90". A `report` gets the registers and spills, and bypasses the cache."""
    text = source_text(kernels)
    flush = all(kernel.flush_denormals for kernel in kernels)

    def build() -> bytes:
        from cuda.core import Program, ProgramOptions

        verbose = ["-v"] if report else None
        options = ProgramOptions(arch=arch, std="c++17", fma=False, ftz=flush, ptxas_options=verbose)
        with contextlib.closing(Program(text, "c++", options)) as program:
            try:
                return bytes(program.compile("cubin", logs=report).code)
            except Exception as error:  # cuda.core does not export its classes
                raise DeviceError(f"NVRTC could not compile a kernel for {arch}: {str(error)[:2000]}") from None

    return build() if report else cached(text, f"NVRTC {version()} {arch} ftz={flush}", build)
