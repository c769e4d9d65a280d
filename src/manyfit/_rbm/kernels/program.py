"""Running an algorithm that is a sequence of phases.

A program states its sequence once, against a `Flow`. Where a job's lanes can wait for one another, the whole sequence
is traced into one persistent kernel. Elsewhere the host follows it, and launches each phase.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ... import _lang as lang
from ..._lang import I32
from ..maths.layout import Sizes
from ..plan import Plan
from .products.base import Products
from .products.cpu import CpuProducts
from .products.lane import LaneProducts
from .products.simt import SimtProducts
from .products.tensor_cores import TensorProducts


@dataclass(frozen=True)
class Flow:
    """Its numbers are Python's on the host, and traced in a kernel."""

    number: Callable[[str], Any]  # an int32 argument of the launch
    loop: Callable[[Any, Any], Iterable[Any]]
    run: Callable[..., None]  # a phase, with its counters by name; the next may read the states that it drew
    barrier: Callable[[], None]  # the next phase may read whatever else the earlier ones stored
    is_multi_launch: bool


class Program(ABC):
    """A frozen dataclass of the choices that a kernel is specialised on."""

    has_fixed_weights = False  # which a persistent kernel may fetch once, for many phases

    @abstractmethod
    def phases(self, products: Products) -> Any:
        """An object with a method for each phase. Its `outlasting` lists what must outlast a persistent kernel."""

    @abstractmethod
    def sequence(self, flow: Flow) -> None: ...


def _products_for(sizes: Sizes, plan: Plan) -> Products:
    lang.flush_denormals()
    if not plan.groups_per_job:
        return LaneProducts(sizes, plan)
    if lang.target().is_cpu:
        return CpuProducts(sizes, plan)
    return TensorProducts(sizes, plan) if plan.uses_tensor_cores else SimtProducts(sizes, plan)


def persistent_kernel(program: Program, sizes: Sizes, plan: Plan) -> None:
    products = _products_for(sizes, plan)
    phases = program.phases(products)

    def run(phase: str, **counters: Any) -> None:
        getattr(phases, phase)(**counters)
        products.end_phase()

    products.barrier()  # the mailboxes have been opened
    if program.has_fixed_weights:
        products.refresh()
    program.sequence(Flow(partial(lang.scalar, type=I32), lang.count, run, products.barrier, is_multi_launch=False))
    if phases.outlasting:
        products.keep(*phases.outlasting)


def phase_kernel(program: Program, sizes: Sizes, plan: Plan, phase: str, counters: tuple[str, ...]) -> None:
    phases = program.phases(_products_for(sizes, plan))
    getattr(phases, phase)(**{name: lang.scalar(name, I32) for name in counters})
