"""The launches of medians and quantiles."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..._arrays.transfer import offsets
from ..._backends import Memory, Queue
from ..._lang import I32, I64
from ..._sizes import ceil_div, spans
from ..kernels import selection as kernels
from ..kernels.walking import slice_arguments
from ..maths.order import Keys, quantiles_for
from ..plan.choice import limits
from ..plan.walks import Slices, Walk, one_for_each, plan_selection, radix_parts, slots_of
from .groups import Groups
from .job import Job
from .passes import recipe_for

_WORK = 40  # for each value and quantile, in the back ends' rough operations


class Selection:
    """Finds the quantiles of any number of blocks of columns on one queue."""

    def __init__(self, job: Job, groups: Groups | None, queue: Queue) -> None:
        self._job, self._queue, self._keys = job, queue, Keys(job.statistic.element)
        self._quantiles = max(1, len(job.quantiles))
        self._args: dict[str, Any] = {"part_stride": 0} | (groups.arguments(queue) if groups else {})
        if job.quantiles:
            self._args["q"] = queue.place(quantiles_for(job.quantiles, queue.target))
        self._classes = list(self._by_size(groups.sizes)) if groups else []

    def most_columns(self, slices: Slices) -> int:
        """That a short launch takes, and whose histograms fit the scratch memory."""
        target, histograms = self._queue.target, 0
        for own, _ in self._launches(slices):
            if (walk := plan_selection(own, self._keys.type.itemsize, target)).kernel == "radix":
                histograms = max(histograms, own.members * 4 << walk.digit_bits)
        most = int(limits().work * target.units / (_WORK * self._quantiles * max(slices.length, 1)))
        return min(most, limits().scratch_bytes // histograms) if histograms else most

    def _launches(self, slices: Slices) -> Iterator[tuple[Slices, dict[str, Any]]]:
        if not self._classes:
            yield slices, {}
        for count, longest, members in self._classes:
            own = Slices(slices.kept, (), slices.inner._replace(length=longest), count, True, "order" in self._args)
            yield own, {"members": members, "has_members": 1}

    def _by_size(self, sizes: np.ndarray) -> Iterator[tuple[int, int, Memory]]:
        """Labels whose sizes lie within a factor of four share a launch: how many, their most rows, and their list."""
        classes = (np.frexp(np.maximum(sizes - 1, 3))[1] + 1) // 2
        for each in np.flatnonzero(np.bincount(classes)):
            members = np.flatnonzero(classes == each)
            yield len(members), int(sizes[members].max()), self._queue.place(members)

    def __call__(self, slices: Slices, operands: Mapping[str, Memory], outputs: Mapping[str, Any]) -> None:
        """`outputs` has their memory, `label_stride` and `quantile_stride`."""
        args = {**self._args, **operands, **outputs, "quantiles": self._quantiles}
        for own, members in self._launches(slices):
            self._select(own, args | members)

    def _launch(self, body: Any, walk: Walk, groups: int, args: Mapping[str, Any], finishes: bool, **more: Any) -> None:
        recipe = recipe_for(self._job.statistic, self._job.source, walk, finishes)
        self._queue.launch((body, walk.lanes, recipe), groups, args, **more)

    def _select(self, slices: Slices, args: dict[str, Any]) -> None:
        key_bytes = self._keys.type.itemsize
        walk = plan_selection(slices, key_bytes, self._queue.target)
        args, work = args | slice_arguments(slices, walk), slices.total * slices.length * _WORK
        if walk.kernel == "network":
            self._launch(kernels.network, walk, slices.tiles(walk), args, True, work=work)
        elif walk.kernel == "bisection":
            on_chip, tiles = slots_of(slices, walk.team) * walk.lanes * key_bytes, slices.tiles(walk)
            for first, stop in spans(self._quantiles, max(1, int(limits().work * tiles / max(work, 1)))):
                own = args | self._from_quantile(first, args) | {"quantiles": stop - first}
                self._launch(kernels.bisection, walk, tiles, own, True, work=work * (stop - first), on_chip=on_chip)
        else:
            each = slices.total * radix_parts(slices, walk, self._queue.target).total * (4 << walk.digit_bits)
            for first, stop in spans(self._quantiles, max(1, limits().scratch_bytes // each)):
                self._radix(slices, walk, args | self._from_quantile(first, args), stop - first)

    def _from_quantile(self, first: int, args: Mapping[str, Any]) -> dict[str, Memory]:
        steps = {name: type.itemsize * args["quantile_stride"] for name, type in self._job.statistic.outputs.items()}
        return {name: args[name] + first * step for name, step in (steps | {"q": 8}).items() if first}

    def _radix(self, slices: Slices, walk: Walk, args: dict[str, Any], quantiles: int) -> None:
        queue, keys, parts = self._queue, self._keys, radix_parts(slices, walk, self._queue.target)
        searches = slices.total * quantiles
        sizes = {
            "histograms": searches * parts.total * I32.itemsize << walk.digit_bits,
            "above": searches * parts.total * walk.team * keys.type.itemsize,
            **dict.fromkeys(["buckets", "ranks", "values"], searches * I64.itemsize),
        }
        *places, end = offsets(list(sizes.values()))
        scratch = queue.allocate(end)
        args |= {name: scratch + place for name, place in zip(sizes, places, strict=True)}
        args |= {"parts": parts.total, "part_rows": parts.rows, "chunk": parts.chunk, "quantiles": quantiles}
        args |= {"chunks": ceil_div(slices.inner.length, parts.chunk), "all_tiles": slices.tiles(walk)}
        work = ceil_div(slices.length, parts.total) * walk.width * _WORK  # of a group
        for bits in range(keys.bits, 0, -walk.digit_bits):
            is_first, shift = bits == keys.bits, max(bits - walk.digit_bits, 0)
            own = args | {"is_first": int(is_first), "shift": shift, "span": 2**bits - 1}
            own["searches"] = 1 if is_first else quantiles
            groups = slices.tiles(walk) * parts.total * own["searches"]
            for first, stop in spans(groups, max(1, int(limits().work * queue.target.units / work))):
                counting = own | {"first_group": first}
                self._launch(kernels.count_digits, walk, stop - first, counting, not shift, work=(stop - first) * work)
            self._launch(kernels.choose_digit, one_for_each(walk), searches, own, not shift, work=sizes["histograms"])
