"""Who does a job: one lane, one group, or several groups. `kernels.products` carries a plan out."""

from .choice import cpu_groups, cpu_rows_per_job, fits_a_lane, multi_launch_plan, plan_for, rows_per_job
from .plan import Plan, Task, Tiling

__all__ = [
    "Plan", "Task", "Tiling", "cpu_groups", "cpu_rows_per_job", "fits_a_lane", "multi_launch_plan", "plan_for",
    "rows_per_job",
]  # fmt: skip
