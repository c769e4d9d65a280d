"""Running kernels on the CPU's threads."""

import ctypes
import sys
from collections.abc import Sequence

import numpy as np

from ... import _lang as lang
from ..._sizes import ceil_div
from ..base import Device, Prepared, Queue
from ..cache import cached
from ..memory import Arguments, Given, KernelKey, Memory, Packer, Step
from ..threads import thread_count
from . import jit, thread_pool, vectorise

# In rough operations, of which a core does some 30 billion a second.
_WORK_PER_THREAD = 3e6  # less than this is done before a thread has woken
_WORK_PER_TAKE = 1e6  # between two visits to the shared counter
_UNINTERRUPTED_WORK = 3e8  # beyond this the calling thread only waits, so that it can hear Ctrl-C
_CACHE_LINE = 64


def target_for(machine: jit.Machine) -> lang.Target:
    vector_bytes = machine.vector_bytes
    # On-chip arrays live on the thread's stack, and should stay in the second-level cache.
    return lang.Target(
        is_cpu=True, max_lanes=64, shuffle_width=64, on_chip_bytes=256 * 1024, units=64, vector_bytes=vector_bytes
    )


class _Program:
    def __init__(self, kernel: lang.Kernel) -> None:
        machine = jit.host()
        text = vectorise.module_text(kernel, machine.is_x86)
        code = cached(text, machine.compiler, lambda: jit.compile_object(text, machine))
        self.function, self._loaded = jit.load(code, vectorise.ENTRY)
        self.packer = Packer(vectorise.HEADER, kernel.arguments)


class CpuDevice(Device):
    def __init__(self) -> None:
        machine = jit.host()
        threads = thread_count()
        description = f"{machine.cpu}, {8 * machine.vector_bytes}-bit vectors, {threads} thread{'s' * (threads > 1)}"
        super().__init__("cpu", description, target_for(machine), is_gpu=False, largest_buffer=sys.maxsize)
        self._only_queue = _CpuQueue(self)

    def _load(self, kernels: Sequence[lang.Kernel]) -> _Program:
        return _Program(kernels[0])

    def _queue(self, stream: int = 0) -> Queue:
        return self._only_queue


class _CpuQueue(Queue):
    def allocate(self, nbytes: int) -> Memory:
        memory = Memory.of(np.empty(nbytes + _CACHE_LINE, np.uint8))
        memory.address += -memory.address % _CACHE_LINE  # a vector that straddles two lines costs two loads
        return memory

    def place(self, array: np.ndarray) -> Memory:
        return Memory.of(array)

    def write(self, memory: Memory, array: np.ndarray) -> None:
        ctypes.memmove(memory.address, array.ctypes.data, array.nbytes)

    def read(self, array: np.ndarray, memory: Memory) -> None:
        ctypes.memmove(array.ctypes.data, memory.address, array.nbytes)

    def read_counter(self, counter: Memory) -> int:
        return ctypes.c_int32.from_address(counter.address).value

    def prepare(self, steps: Sequence[Step]) -> Prepared:
        is_short = all(step.work < 2 * _WORK_PER_THREAD for step in steps)
        return _PreparedInOneThread(self.device, steps) if is_short else Prepared(steps)

    def launch(self, key: KernelKey, groups: int, args: Arguments, *, on_chip: int = 0, work: float = 0) -> None:
        """A kernel in which one group may take long takes the counter `interrupted`, and ends once Ctrl-C sets that."""
        program = self.device._program(key)
        interrupted = args["interrupted"].address if "interrupted" in args else 0
        if work < 2 * _WORK_PER_THREAD and not interrupted:
            program.function(program.packer.pack(args, groups, groups, 1, 1, on_chip), ctypes.c_int64())
            return
        threads = max(1, min(thread_count(), groups, int(work / _WORK_PER_THREAD)))
        grain = max(1, int(groups * _WORK_PER_TAKE / work))
        slots = program.packer.pack(args, groups, grain, threads, ceil_div(groups, grain * threads), on_chip)
        join_in = work / threads < _UNINTERRUPTED_WORK and not interrupted
        thread_pool.run(program.function, slots, (program, args), threads, join_in=join_in, interrupted=interrupted)


class _PreparedInOneThread(Prepared):
    """The arguments are packed once, and a run only writes the addresses into a copy."""

    def __init__(self, device: Device, steps: Sequence[Step]) -> None:
        super().__init__(steps)
        self._launches = []
        for key, groups, args, _, on_chip in steps:
            program = device._program(key)
            slots = enumerate(program.packer.names, vectorise.HEADER)
            given = [(slot, *args[name]) for slot, name in slots if isinstance(args[name], Given)]
            blanks = {name: Memory(None, 0) for name, arg in args.items() if isinstance(arg, Given)}
            fixed = program.packer.pack({**args, **blanks}, groups, groups, 1, 1, on_chip)
            self._launches.append((program, fixed, given))

    def run(self, queue: Queue, memories: Sequence[Memory], changes: Arguments) -> None:
        if changes:
            super().run(queue, memories, changes)
            return
        for program, fixed, given in self._launches:
            slots = memoryview(bytearray(fixed)).cast("Q")
            for slot, number, offset in given:
                slots[slot] = memories[number].address + offset
            program.function(slots.tobytes(), ctypes.c_int64())
