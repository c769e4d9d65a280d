"""Cutting one product into tiles."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .layout import SLACK, pieces, round_up

LEAST_ROOM = 33 * 8  # numbers on chip, for a GPU's smallest tile


@dataclass(frozen=True)
class Tiling:
    """A tile has `height` rows and `width` columns, and its sums take `depth` terms at a time.

    On a GPU a lane holds `tall` rows of four columns; `across` × `down` lanes cover the tile, `slices` times over.
    On a CPU the registers hold `tall` rows of `across` vectors, or downwards of `across` dot products.
    """

    height: int
    width: int
    depth: int
    tall: int = 1
    across: int = 1
    slices: int = 1

    @property
    def down(self) -> int:
        return self.height // self.tall

    @property
    def weights_length(self) -> int:
        """A GPU's on-chip room for the weights of one step in depth, with their gaps."""
        return (self.depth + pieces(self.depth, 32)) * self.width

    @property
    def partial_sums_length(self) -> int:
        return self.slices * self.height * self.width


class Product(NamedTuple):
    rows: int
    columns: int
    depth: int
    is_outer: bool = False  # the gradient, whose rows are visible units and whose depth is the batch, twice over

    def tiles(self, tiling: Tiling) -> int:
        return pieces(self.rows, tiling.height) * pieces(self.columns, tiling.width)


def _even_sizes(length: int, most: int) -> list[int]:
    """The sizes, up to `most`, that cut `length` into some number of equal pieces with the least left over."""
    return sorted({pieces(length, pieces(length, size)) for size in range(1, min(length, most) + 1)})


def _gpu_candidates(product: Product, lanes: int, room: int) -> Iterator[Tiling]:
    """All that fit in `lanes` lanes and `room` numbers on chip. Going up or down, a tile is whole octets wide."""
    run, grain = (4, 1) if product.is_outer else (8, 32)
    widths = [run * size for size in _even_sizes(pieces(product.columns, run), 128 // run)]
    for width, tall in itertools.product(widths, (8,) if product.is_outer else (1, 2, 4, 5, 8)):
        for down in _even_sizes(pieces(product.rows, tall), min(lanes * 4, room // tall) // width):
            deepest = room // (2 * width) if product.is_outer else room // (33 * width) * 32
            if not deepest:
                continue
            depth = min(product.depth, round_up(pieces(product.depth, pieces(product.depth, deepest)), grain))
            most = min(lanes * 4 // (width * down), room // (width * down * tall), 32)
            slices = pieces(pieces(depth, grain), pieces(pieces(depth, grain), most))
            yield Tiling(down * tall, width, depth, tall, width // 4, slices)


def _gpu_cycles(product: Product, tiling: Tiling, lanes: int, crew: int) -> float:
    """A rough time, from a multiprocessor that issues four instructions and reads 48 bytes of memory a cycle."""
    grain, sides = (1, 2) if product.is_outer else (min(32, product.depth), 1)
    terms = sides * grain * pieces(pieces(tiling.depth, grain), tiling.slices)
    warps = pieces(tiling.across * tiling.down * tiling.slices, 32)
    adding = terms * max((4.4 * tiling.tall + 2) * max(pieces(warps, 4), 1.5), 4 * warps)
    fetching = 500 + sides * tiling.depth * tiling.width / 12
    rounds = pieces(tiling.height * tiling.across, lanes)
    finishing = tiling.partial_sums_length / 16 + rounds * (400 + 8 * tiling.slices)
    finishing += 5 * tiling.height * pieces(tiling.width, 32)  # each cache line of the result is a request
    return pieces(product.tiles(tiling), crew) * (pieces(product.depth, tiling.depth) * (adding + fetching) + finishing)


def gpu_tiling(product: Product, lanes: int, crew: int, room: int) -> Tiling:
    return min(_gpu_candidates(product, lanes, room), key=lambda tiling: _gpu_cycles(product, tiling, lanes, crew))


_CPU_HEIGHT = 10  # rows that share a strip of weights while it is in the cache
_CPU_SIDE = 1024  # the most columns, and terms, whose lists and sums stay in the second-level cache


def cpu_tiling(product: Product, lanes: int, crew: int, accumulators: int, *, dots: bool = False) -> Tiling:
    """`accumulators` vectors fit in registers. Tiles get narrower only so that each of the crew has one."""
    height = 8 if product.is_outer else pieces(product.rows, pieces(product.rows, _CPU_HEIGHT))
    tall = pieces(height, pieces(height, 5)) if dots else 1
    side = _CPU_SIDE // 2 if product.is_outer else _CPU_SIDE
    depth = round_up(pieces(product.depth, pieces(product.depth, side)), 16)
    vectors = pieces(product.columns, lanes)
    wanted = max(pieces(product.columns, _CPU_SIDE), min(crew // pieces(product.rows, height), vectors // accumulators))
    vectors = pieces(vectors, wanted)
    if dots:
        across = min(lanes, 1 << (max(1, accumulators // tall).bit_length() - 1))
        return Tiling(round_up(height, tall), vectors * lanes, depth, tall, across)
    across = pieces(vectors, pieces(vectors, min(accumulators, SLACK // lanes)))
    return Tiling(height, round_up(vectors, across) * lanes, depth, tall, across)
