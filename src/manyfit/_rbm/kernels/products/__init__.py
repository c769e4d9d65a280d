"""How each kind of plan computes the two matrix products that every algorithm here is made of."""

from .... import _lang as lang
from ...maths.layout import Sizes
from ...plan import Plan
from .base import GroupProducts, Learn, Products
from .cpu import CpuProducts
from .lane import LaneProducts
from .mailboxes import mailboxes_length
from .simt import SimtProducts
from .tensor_cores import TensorProducts

__all__ = ["GroupProducts", "Learn", "Products", "mailboxes_length", "products_for"]


def products_for(sizes: Sizes, plan: Plan) -> Products:
    lang.flush_denormals()
    if not plan.groups_per_job:
        return LaneProducts(sizes, plan)
    if lang.target().is_cpu:
        return CpuProducts(sizes, plan)
    return TensorProducts(sizes, plan) if plan.uses_tensor_cores else SimtProducts(sizes, plan)
