"""A kernel's limit on registers reaches CUDA's compiler."""

import io
import re

from checkers import h100

from manyfit import _lang as lang


def greedy(limit):
    lang.limit_registers(limit)
    cells = lang.buffer("cells", lang.F32)
    values = [cells[lang.lane() + 128 * k] for k in range(100)]
    lang.barrier()
    for k, value in enumerate(reversed(values)):
        cells[lang.lane() + 128 * k] = value


def test_a_limit_on_registers_is_kept():
    def registers(limit):
        kernel, report = lang.build(greedy, h100(), 128, limit), io.StringIO()
        from manyfit._backends.cuda.compiler import compile_cubin

        compile_cubin([kernel], "sm_90", report)
        return int(re.search(r"Used (\d+) registers", report.getvalue())[1])

    assert registers(64) <= 64 < registers(0)
