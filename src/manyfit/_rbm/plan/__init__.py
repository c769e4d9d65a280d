"""Who does a job: one lane, one group, or a crew of groups. `schedules` carries a plan out."""

from .choice import cpu_groups, cpu_rows_per_job, fits_a_lane, plan_for, rows_per_job, stepped_plan
from .plan import Plan, Task, Tiling

__all__ = [
    "Plan", "Task", "Tiling", "cpu_groups", "cpu_rows_per_job", "fits_a_lane", "plan_for", "rows_per_job",
    "stepped_plan",
]  # fmt: skip
