"""Where a model is compared with its trace."""

from __future__ import annotations

from typing import Any, NamedTuple


class Given(NamedTuple):
    """The call's own arguments, not yet checked; `p0` is as `plain_row` returns it."""

    model: Any
    p0: Any
    fixed: Any
    bounds: Any
