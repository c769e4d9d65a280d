"""Fourier transforms, as direct sums. The inverse of a product of spectra needs none: it is a convolution."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...complexes import Complex, as_complex
from ...refusals import TraceError
from ...stand_ins import StandIn, Traced
from ..stand_ins import Recorder, as_array, axes_of, static, stored
from .arrays import Rule, Rules
from .convolutions import full

_LONGEST = 2**14


class _Spectrum(NamedTuple):
    """The product of some signals' transforms, and of a constant."""

    length: int
    is_half: bool
    signals: tuple[Any, ...]
    factor: Any = None


def _spectrum(r: Recorder, z: Any) -> _Spectrum | None:
    return r.spectra.get((z.real.place, z.imag.place)) if isinstance(z, Complex) and z.ndim == 1 else None


def note_product(r: Recorder, a: Any, b: Any, product: Any) -> None:
    if (first := _spectrum(r, a)) is None:
        first, b = _spectrum(r, b), a
    if first is None or not isinstance(product, Complex):
        return
    if (second := _spectrum(r, b)) is not None and second[:2] == first[:2]:
        first, b = (
            first._replace(signals=first.signals + second.signals),
            1.0 if second.factor is None else second.factor,
        )
    if not np.ndim(b):
        if first.is_half and np.iscomplexobj(b):
            return
        found = first._replace(signals=(first.signals[0] * b, *first.signals[1:]))
    elif (real := r.real_or_none(b)) is not None:
        found = first._replace(factor=real if first.factor is None else first.factor * real)
    else:
        return
    r.spectra[product.real.place, product.imag.place] = found


def _sums(r: Recorder, a: Any, length: int, outputs: int, sign: int) -> Any:
    """Along the last axis."""
    if length > _LONGEST:
        raise TraceError(f"it takes the Fourier transform of more than {_LONGEST:,} values.")
    g, shape, turns = r.graph, (outputs, a.shape[-1]), np.exp(sign * 2j * np.pi * np.arange(length) / length)
    phases = Traced(r, g.make("modulo", g.make("product", *axes_of(g, shape)), g.whole(length)), shape)
    a = a.by_parts(stored) if isinstance(a, Complex) else stored(a)
    return as_complex(r, np.sum(a[..., None, :] * as_complex(r, turns)[phases], -1))


def _scale(norm: str | None, length: int, is_inverse: bool) -> float:
    return length**-0.5 if norm == "ortho" else 1 / length if (norm == "forward") != is_inverse else 1.0


def _forward(
    r: Recorder, a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, *, is_half: bool, **_: Any
) -> Any:
    a = np.moveaxis(as_array(r, a), axis, -1)
    length = static(a.shape)[-1] if n is None else int(n)
    a = a[..., :length] * _scale(norm, length, False)
    found = _sums(r, a, length, length // 2 + 1 if is_half else length, -1)
    r.spectra[found.real.place, found.imag.place] = _Spectrum(length, is_half, (a,))
    return np.moveaxis(found, -1, axis)


def _wrapped(a: Any, length: int) -> Any:
    found = np.pad(a[:length], (0, max(0, length - len(a))))
    return found + np.pad(a[length:], (0, 2 * length - len(a))) if len(a) > length else found


def _kernel(spectrum: _Spectrum) -> np.ndarray:
    """Without the rounding that stands for an imaginary part, or for zeros at its end."""
    factor = np.broadcast_to(spectrum.factor, spectrum.length // 2 + 1 if spectrum.is_half else spectrum.length)
    kernel = (np.fft.irfft if spectrum.is_half else np.fft.ifft)(factor, spectrum.length)
    noise = abs(kernel).max() * 4 * np.finfo(float).eps
    kernel = kernel if abs(kernel.imag).max() > noise else kernel.real
    return kernel[: len(kernel) - np.argmax(abs(kernel[::-1]) > noise)]


def _inverse(
    r: Recorder, a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, *, is_half: bool, **_: Any
) -> Any:
    a = np.moveaxis(as_array(r, a), axis, -1)
    given, known = static(a.shape)[-1], _spectrum(r, a)
    length = int(n) if n is not None else 2 * (given - 1) if is_half else given
    if known is not None and known[:2] == (length, is_half):
        signals = [*known.signals, *([] if known.factor is None else [as_array(r, _kernel(known))])]
        found = signals[0]
        for each in signals[1:]:
            found = full(r, _wrapped(found, length) if len(found) > length else found, each)
        found = _wrapped(found, length) * (_scale(norm, length, True) * length)
        return found if is_half else as_complex(r, found)
    a = a[..., : length // 2 + 1 if is_half else length]
    counts = np.where(2 * np.arange(a.shape[-1]) % length == 0, 1.0, 2.0) if is_half else 1.0
    found = _sums(r, a * (counts * _scale(norm, length, True)), length, length, 1)
    return np.moveaxis(found.real if is_half else found, -1, axis)


def _of_planes(rule: Rule, is_half: bool) -> Rule:
    def transform(r: Recorder, a: StandIn, s: Any = (None, None), axes: Any = (-2, -1), norm: str | None = None) -> Any:
        for k in (1, 0) if rule is _forward else (0, 1):
            a = rule(r, a, (s or (None, None))[k], axes[k], norm, is_half=is_half and k == 1)
        return a

    return transform


_TRANSFORMS = {
    f"{way}{half}fft": (rule, bool(half)) for way, rule in (("", _forward), ("i", _inverse)) for half in ("", "r")
}
_RULES = {name: functools.partial(rule, is_half=is_half) for name, (rule, is_half) in _TRANSFORMS.items()}
_PLANES = {f"{name}2": _of_planes(*each) for name, each in _TRANSFORMS.items()}

RULES: Rules = {
    **{home: {**_RULES, **_PLANES} for home in ("numpy.fft", "scipy.fft")},
    "scipy.fftpack": {name: _RULES[name] for name in ("fft", "ifft")},  # its real transforms are packed otherwise
}
