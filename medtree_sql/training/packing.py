"""Laying the predictors' codes out in packs, which share a GROUP BY, and the packs in words."""

from collections.abc import Sequence
from dataclasses import dataclass

# Predictors share one GROUP BY while their codes fit in this many bits.
PACK_BITS = 8
# A word fits an INTEGER, which is quicker to group by than a BIGINT.
WORD_BITS = 31


@dataclass(frozen=True)
class Field:
    """Some bits of a word."""

    word: int
    shift: int
    bits: int

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1


@dataclass(frozen=True)
class Pack:
    field: Field
    features: tuple[int, ...]


def packed(sizes: Sequence[int]) -> tuple[list[Pack], list[Field]]:
    """The packs, and the field of each predictor, which has so many codes."""
    bits = [(size - 1).bit_length() for size in sizes]
    groups = _evened(_first_fit(bits, PACK_BITS), sizes, bits)
    widths = [sum(bits[feature] for feature in group) for group in groups]
    packs, fields = {}, {}
    for word, held in enumerate(_first_fit(widths, WORD_BITS)):
        shift = 0
        for number in held:
            packs[number] = Pack(Field(word, shift, widths[number]), tuple(groups[number]))
            for feature in groups[number]:
                fields[feature] = Field(word, shift, bits[feature])
                shift += bits[feature]
    return [packs[number] for number in range(len(groups))], [fields[feature] for feature in range(len(sizes))]


def _first_fit(widths: list[int], room: int) -> list[list[int]]:
    """The items in few boxes, widest first."""
    boxes, used = list[list[int]](), list[int]()
    for item in sorted(range(len(widths)), key=lambda item: -widths[item]):
        at = next((at for at, taken in enumerate(used) if taken + widths[item] <= room), len(boxes))
        if at == len(boxes):
            boxes.append([])
            used.append(0)
        boxes[at].append(item)
        used[at] += widths[item]
    return boxes


def _evened(groups: list[list[int]], sizes: Sequence[int], bits: list[int]) -> list[list[int]]:
    """As many groups with fewer combinations, each of which is a sum to fetch. Flags go 6, 6, 6 and not 8, 8, 2."""
    even, cells, used = [list[int]() for _ in groups], [1] * len(groups), [0] * len(groups)
    for feature in sorted(range(len(sizes)), key=lambda feature: -sizes[feature]):
        roomy = [at for at, group in enumerate(even) if not group or used[at] + bits[feature] <= PACK_BITS]
        if not roomy:
            return groups
        at = min(roomy, key=lambda at: (bool(even[at]), cells[at]))
        even[at].append(feature)
        cells[at], used[at] = cells[at] * sizes[feature], used[at] + bits[feature]
    return even
