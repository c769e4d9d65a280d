"""erf and erfc for the CPU's vectors. The polynomials interpolate at Chebyshev's points."""

from ..ir import F32, F64
from ..values import Value, fma, mad, minimum, no_fuse, select
from .basic import copysign, horner
from .exponentials import exp

_VANISHING = {F32: 10.5, F64: 28.0}  # erfc is zero from here on

# erf(x)/x - 1 in x², for x up to 1.
_ERF = {
    F32: (0.128379166, -0.376126267, 0.112835947, -0.026854212, 0.00518908742, -0.000801686429, 7.87587506e-05),
    F64: (
        0.12837916709551256, -0.37612638903183543, 0.11283791670945006, -0.02686617064323777, 0.0052239776071164225,
        -0.0008548325975389692, 0.00012055294904839707, -1.492473690741966e-05, 1.6447424703317362e-06,
        -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10,
    ),
}  # fmt: skip
# (1 + 2x)·exp(x²)·erfc(x) - 1 in (x - 4)/(x + 4), for x from 0 to where erfc vanishes.
_ERFC = {
    F32: (
        0.232995119, -0.139621135, 0.0153796364, 0.0680980046, -0.10103775, 0.093719534, -0.0663571017, 0.0372264087,
        -0.0160129298, 0.0050492675, -0.00113866672, -0.000643772843,
    ),
    F64: (
        0.2329951186255525, -0.1396211168405629, 0.01537965210262074, 0.06809705425473732, -0.10103906603635213,
        0.09373283499679412, -0.06633036581152939, 0.03716751556249286, -0.016197734059115006, 0.005031969755895426,
        -0.00075777334141333, -0.00019925550755614952, 0.000150622243948303, -2.4403169244974074e-05,
        -1.1224789135154701e-05, 5.7178872846321855e-06, 3.0135049944875397e-07, -8.351619688696847e-07,
        6.270727157198311e-08, 1.1534943745754157e-07, -7.71541861441783e-09, -1.3670989863347383e-08,
        -1.8206098680308682e-09,
    ),
}  # fmt: skip


def _tail(size: Value) -> Value:
    x = minimum(size, _VANISHING[size.type])
    square = no_fuse(x * x)
    bell = exp(-square)
    bell = mad(bell, fma(-x, x, square), bell)  # for what the rounding of the square lost
    t = (x - 4) / (x + 4)
    even, odd = (horner(t * t, _ERFC[x.type][k::2]) for k in (0, 1))  # two chains of half the length
    return mad(mad(odd, t, even), bell, bell) / mad(x, 2, 1)


def erf(x: Value) -> Value:
    return select(abs(x) < 1, mad(x, horner(x * x, _ERF[x.type]), x), copysign(1 - _tail(abs(x)), x))


def erfc(x: Value) -> Value:
    tail = _tail(abs(x))
    return select(x < 0, 2 - tail, tail)
