"""Recording what a user's NumPy function does to its arguments.

    recorder = Recorder()
    expression = recorder.finish(recorder.call(f, recorder.input(0, shape), recorder.input(1)))

`recorder.numbers` and `recorder.arrays` then hold what it captured, in the order that the expression counts them.
"""

from .driver import Recorder, special_function
from .refusals import TraceError
from .stand_ins import Shape, Traced

__all__ = ["Recorder", "Shape", "TraceError", "Traced", "special_function"]
