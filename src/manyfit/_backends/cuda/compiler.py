"""NVRTC, which needs no GPU."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TextIO

from ... import _lang as lang
from ..base import DeviceError
from ..cache import cached
from .source import source_text

INSTALL = 'Install manyfit with its "cuda13" extra, or "cuda12" if nvidia-smi shows CUDA 12: pip install ".[cuda13]".'


def target_for(units: int, on_chip_bytes: int) -> lang.Target:
    return lang.Target(
        is_cpu=False,
        max_lanes=1024,
        shuffle_width=32,
        on_chip_bytes=on_chip_bytes,
        units=units,
        has_launch_barrier=True,
    )


@functools.cache
def version() -> tuple[int, int]:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f"CUDA's compiler, NVRTC, is missing ({error}). {INSTALL}") from None
    return major, minor


def compile_cubin(kernels: Sequence[lang.Kernel], arch: str, report: TextIO | None = None) -> bytes:
    """Machine code for `arch`, such as "sm_90". A `report` gets the registers and spills, and bypasses the cache."""
    text = source_text(kernels)
    flush = all(kernel.flush_denormals for kernel in kernels)

    def build() -> bytes:
        from cuda.core import Program, ProgramOptions

        verbose = ["-v"] if report else None
        options = ProgramOptions(arch=arch, std="c++17", fma=False, ftz=flush, ptxas_options=verbose)
        return bytes(Program(text, "c++", options).compile("cubin", logs=report).code)

    return build() if report else cached(text, f"NVRTC {version()} {arch} ftz={flush}", build)
