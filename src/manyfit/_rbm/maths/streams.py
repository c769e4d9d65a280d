"""What keeps the uses of one seed apart. Saved machines resume from these numbers, so they never change."""

from enum import IntEnum


class StreamId(IntEnum):
    TRAIN_VISIBLE = 0
    TRAIN_HIDDEN = 1
    ORDER = 2
    SAMPLE_VISIBLE = 3
    SAMPLE_HIDDEN = 4
    ANNEAL_VISIBLE = 5
    ANNEAL_HIDDEN = 6
    MODE_VISIBLE = 7
    MODE_HIDDEN = 8
