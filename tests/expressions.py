"""The values and derivatives of `function(x, a, b)`, as a kernel computes them."""

import numpy as np
from kernels import lanes_on, run

from manyfit import _lang as lang
from manyfit._expr.derivative import Differentiated
from manyfit._expr.in_kernel import evaluate
from manyfit._lang import F64
from manyfit._trace import Recorder

X = np.linspace(0.11, 0.93, 64)
A, B = 0.7, 0.45


def at_each_point(expressions):
    i = lang.group() * lang.Team().size + lang.lane()
    x, p, out = lang.buffer("x", F64)[i], lang.buffer("p", F64), lang.buffer("out", F64)
    for row, expression in enumerate(expressions):
        numbers = lang.buffer(f"numbers{row}", F64)
        model = Differentiated(expression, F64, {1: p[0], 2: p[1]}, numbers)
        value, parts = model.at([x])
        plain = evaluate(expression, F64, [x, p[0], p[1]], numbers)
        for k, result in enumerate([plain, value, *(f * part for f, part in zip(model.factors, parts, strict=True))]):
            out[i + (4 * row + k) * 64] = result


def record(function, **options):
    recorder = Recorder()
    result = recorder.call(function, recorder.input(0, X.shape), recorder.input(1), recorder.input(2), **options)
    return recorder.finish(result), recorder.numbers


def in_a_kernel(device, functions, x=X, **options):
    expressions, numbers = zip(*(record(f, **options) for f in functions), strict=True)
    buffers = {f"numbers{row}": np.array([*each, 0.0]) for row, each in enumerate(numbers)}
    out = np.full((len(functions), 4, 64), np.nan)
    run(device, at_each_point, expressions, groups=64 // lanes_on(device), x=x, p=np.array([A, B]), out=out, **buffers)
    return out
