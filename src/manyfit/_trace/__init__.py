"""Recording what a user's NumPy function does to its arguments.

    recorder = Recorder()
    expression = recorder.finish(recorder.call(f, recorder.input(0, shape), recorder.input(1)))

`recorder.numbers` and `recorder.arrays` then hold what it captured, in the order that the expression counts them.
"""

from .array import SELECTION, Shape, Traced
from .recorder import LITERALLY, MOST_ARRAYS, MOST_STEPS, Recorder, special_function
from .refusals import ComplexOperand, TraceError

__all__ = [
    "LITERALLY",
    "MOST_ARRAYS",
    "MOST_STEPS",
    "SELECTION",
    "ComplexOperand",
    "Recorder",
    "Shape",
    "TraceError",
    "Traced",
    "special_function",
]
