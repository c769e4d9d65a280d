"""Kernels for other platforms' CPUs, which ask the linker only for what those platforms have."""

import functools
import struct

import numpy as np
import pytest
from calls import CALLS

import manyfit as mf
from manyfit import _lang as lang
from manyfit._backends import cpu_device
from manyfit._backends.cpu import jit, vectorise
from manyfit._backends.cpu.device import target_for
from manyfit._expr.operations import OPERATIONS

WINDOWS = jit.Machine("x86_64-pc-windows-msvc", "haswell", "+avx")
MACHINES = {
    "windows": WINDOWS,
    "macos": jit.Machine("arm64-apple-darwin", "apple-m1", ""),
    "aarch64": jit.Machine("aarch64-unknown-linux-gnu", "neoverse-n1", ""),
}
# Not hypotf, fabsf or sincos, for instance, which Windows' C library does not export.
MATHS = ("sin", "cos", "tan", "fmod", "lgamma", "tgamma", "fma", "floor", "rint")
EVERYWHERE = {"memset", "memcpy", "memmove", *MATHS, *(f"{name}f" for name in MATHS)}
OWN = {"windows": {"__chkstk", "_fltused"}, "macos": {"bzero", "memset_pattern16"}, "aarch64": set()}


def undefined_symbols(code):
    """Of a 64-bit ELF, Mach-O or COFF object, as C spells them."""

    def records(layout, start, count):
        return list(struct.iter_unpack(layout, code[start : start + count * struct.calcsize(layout)]))

    def text(start):
        return code[start : code.index(0, start)].decode()

    if code.startswith(b"\x7fELF"):
        sections = records("<4xI16xQQI20x", *struct.unpack_from("<Q12xH", code, 40))
        _, start, size, strings = next(section for section in sections if section[0] == 2)
        symbols = records("<I2xH16x", start, size // 24)
        return {text(sections[strings][1] + name) for name, section in symbols if name and not section}
    if code.startswith(b"\xcf\xfa\xed\xfe"):
        start, count, strings = struct.unpack_from("<III", code, code.index(struct.pack("<II", 2, 24)) + 8)
        return {text(strings + name)[1:] for name, kind in records("<IB11x", start, count) if kind == 1}
    start, count = struct.unpack_from("<II", code, 8)
    names = [name for name, section, kind in records("<8s4xh2xBx", start, count) if (section, kind) == (0, 2)]
    long = {text(start + 18 * count + int.from_bytes(name[4:], "little")) for name in names if not name[0]}
    return long | {name.rstrip(b"\0").decode() for name in names if name[0]}


def text_for(machine, body, lanes, *spec):
    return vectorise.module_text(lang.build(body, target_for(machine), lanes, *spec), machine.is_x86)


@functools.cache
def longest_kernel(family):
    specs, program = [], cpu_device()._program
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu_device(), "_program", lambda spec: specs.append(spec) or program(spec))
        FAMILIES[family]("cpu")
    return max(specs, key=lambda spec: len(text_for(jit.host(), *spec)))


# Shapes that no other test uses, since a repeated call does not ask for its kernel again.
FAMILIES = CALLS | {
    "fit": lambda device: mf.curve_fit(lambda x, a, k: a * np.sin(k * x), range(7), np.ones(7), device=device),
    "reduce": lambda device: mf.var(np.ones((977, 13)), axis=0, device=device),
}


@pytest.mark.parametrize("platform", MACHINES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_kernel_needs_only_what_the_platform_has(family, platform):
    machine = MACHINES[platform]
    code = jit.compile_object(text_for(machine, *longest_kernel(family)), machine)
    assert undefined_symbols(code) <= EVERYWHERE | OWN[platform]


def every_operation():
    for type in (lang.F32, lang.F64):
        values = lang.buffer(type.name, type)
        for k, operation in enumerate(OPERATIONS.values()):
            operands = [values[lang.lane() + 999 + 4 * n] for n in range(len(operation.slopes))]
            values[lang.lane() + 4 * k] = operation(*operands)


def test_the_elementary_functions_need_only_what_windows_has():
    oldest = WINDOWS._replace(cpu="x86-64", features="")  # which calls the library to round
    symbols = undefined_symbols(jit.compile_object(text_for(oldest, every_operation, 4), oldest))
    assert {"sin", "lgammaf"} <= symbols <= EVERYWHERE | OWN["windows"]


def large_frame():
    cells, places = lang.on_chip(lang.I32, 50_000), lang.buffer("places", lang.I32)
    cells[places[lang.lane()]] = lang.lane()
    places[lang.lane()] = cells[lang.lane()]


@pytest.mark.parametrize("machine", [*MACHINES.values(), jit.host()], ids=[*MACHINES, "host"])
def test_a_large_frame_is_probed(machine):
    text = text_for(machine, large_frame, 4)
    code = jit.compile_object(text, machine)
    if machine.is_windows:
        assert "__chkstk" in undefined_symbols(code)
    else:
        assert len(code) > len(jit.compile_object(text.replace("#0", "nounwind"), machine))


def test_the_linker_names_what_it_cannot_find(capfd):
    text = "declare void @nowhere_to_be_found()\ndefine void @f() { call void @nowhere_to_be_found()\nret void }"
    for machine in MACHINES.values():
        assert undefined_symbols(jit.compile_object(text, machine)) == {"nowhere_to_be_found"}
    with pytest.raises(mf.DeviceError, match="standard error"):
        jit.load(jit.compile_object(text, jit.host()), "f")
    assert "nowhere_to_be_found" in capfd.readouterr().err
