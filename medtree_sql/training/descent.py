"""Taking the rows down one level, and getting the children's histograms.

Each node's largest child is never scanned: its sums are its parent's less its siblings'. A node has `slots` odd
positions, for its other children, after an even one for the largest. Where a split cannot place some training rows,
every node gets a further slot in which they wait for its surrogates.
"""

from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.training.candidates import Whereabouts
from medtree_sql.training.choosing import Division
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.grown import ancestry
from medtree_sql.training.moves import Move, Tests, relabelled
from medtree_sql.training.placement import Placed, Take
from medtree_sql.training.stand_ins import PENDING, sides
from medtree_sql.tree.search.criteria import Criterion
from medtree_sql.tree.search.histogram import Histogram, ranks

# The first child counts as the largest if it nearly is, so that a group's trees scan the same side of an even split.
_FIRST_CHILD_BONUS = 0.35
_WAITING = 3  # a node's position for pending rows, counted from its first


@dataclass(frozen=True)
class Standing:
    """Rows at positions, and each position's node; -1 where the rows have reached a leaf.

    A position's `mark` is a node that its rows have passed, or -1. Rows keep apart by mark even at their leaves.
    """

    placed: Placed
    position: np.ndarray
    node: np.ndarray
    mark: np.ndarray

    def renumbered(self, number: np.ndarray) -> Standing:
        return replace(self, node=np.append(number, -1)[self.node])

    @property
    def is_needed(self) -> np.ndarray:
        """For each position, whether a move must have a rule for it."""
        return (self.node >= 0) | (self.mark >= 0) | self.placed.keeps_finished_rows

    def reading(self, data: Dataset) -> Standing:
        return replace(self, placed=replace(self.placed, data=data))

    @property
    def whereabouts(self) -> Whereabouts:
        live = self.node >= 0
        return Whereabouts(self.position[live], self.node[live])

    def of_passed(self, nodes: np.ndarray, parent: np.ndarray) -> Whereabouts:
        """Of these nodes, which split in two and marked their children. A row's side is the branch that it took."""
        number = np.full(len(parent) + 1, -1)
        number[nodes] = np.arange(len(nodes))
        marked = np.flatnonzero(self.mark >= 0)
        steps = [(marked[:0], marked[:0]), *ancestry(parent, self.mark[marked])]
        at, child = (np.concatenate(part) for part in zip(*steps, strict=True))
        node, is_second = number[parent[child]], parent[child - 1] == parent[child]
        kept = node >= 0
        return Whereabouts(self.position[marked[at[kept]]], node[kept], is_second[kept].astype(np.intp))


class Descent:
    """Follows the nodes `chosen` among those of a division."""

    def __init__(
        self, standing: Standing, division: Division, chosen: np.ndarray, default: np.ndarray, waits: bool
    ) -> None:
        self.division, self.chosen, self.waits = division, chosen, waits
        self.number = ranks(np.isin(np.arange(len(division.nodes)), chosen))
        self.children = np.flatnonzero(self.number[division.parent] >= 0)
        self.parent = self.number[division.parent[self.children]]
        self.first, self._in_frontier = division.first_child[chosen], division.nodes[chosen]
        size = division.children[0].copy()
        size[division.first_child] *= 1 + _FIRST_CHILD_BONUS
        self.largest = division.largest(size)[chosen]
        self.slots = division.branches[chosen] - 1 + waits
        self.base = 2 * (np.cumsum(self.slots) - self.slots)
        self.end = 2 * int(self.slots.sum())
        branch, largest = self.children - self.first[self.parent], self.largest[self.parent]
        # By child of the division: its position, counted from its parent's first.
        self.offset = np.zeros(len(division.parent), np.intp)
        self.offset[self.children] = np.where(branch == largest, 0, 2 * (branch - (branch > largest)) + 1)
        self.default = self.offset[self.first + default[chosen]]
        standing = standing.renumbered(self.number)
        node, kept, rests = standing.node, standing.is_needed, standing.node < 0
        self._marks = np.full(len(chosen), -1)
        self._marks[node[~rests]] = standing.mark[~rests]
        # Rows that have reached a leaf in one of their trees rest past the end, by mark.
        self._resting_marks, place = np.unique(standing.mark[rests], return_inverse=True)
        self._resting = self.end + 2 * np.arange(len(self._resting_marks))
        tests = self._by_offset([[splits.renumbered(self.number) for splits in division.splits]])
        unplaced = np.full(len(chosen), _WAITING) if waits else self.default
        base = self.base[node]
        base[rests] = self._resting[place]
        move = Move(standing.placed.data, standing.position[kept], base[kept], node[kept], tests, unplaced)
        self.placed = standing.placed.moved(move).stored()

    def _by_offset(self, tests: Tests) -> Tests:
        return relabelled(tests, self.offset, self.first)

    def scan(self, take: Take) -> None:
        """Hand on each predictor's sums by slot."""
        if self.placed.data.packs:
            self.placed.histograms(self.end // 2, take)

    def whereabouts(self, wanted: np.ndarray) -> Whereabouts:
        """Of the nodes `wanted` among those followed, all of which split in two."""
        largest = self.largest[wanted]
        spots = [(0, largest), (1, 1 - largest), *[(_WAITING, np.full(len(wanted), PENDING))] * self.waits]
        return Whereabouts(
            np.concatenate([self.base[wanted] + offset for offset, _ in spots]),
            np.tile(np.arange(len(wanted)), len(spots)),
            np.concatenate([side for _, side in spots]),
        )

    def sided(self, criterion: Criterion, parent: Histogram, scanned: Histogram, wanted: np.ndarray) -> Histogram:
        slots = 1 + self.waits
        theirs = scanned.of_nodes((wanted[:, None] * slots + np.arange(slots)).ravel())
        return sides(criterion, parent.of_nodes(self._in_frontier[wanted]), theirs, slots, self.largest[wanted] == 1)

    def settle(self, stand_ins: Tests, scanned: dict[int, Histogram]) -> np.ndarray:
        """Send the waiting rows on, and add to `scanned` those that join that child. Gives their statistics by node."""
        count = len(self.chosen)
        # They step back to an even position to join the largest child, and stay on an odd one to join the other.
        has_test = np.zeros(count, bool)
        for splits in stand_ins[0] if stand_ins else []:
            has_test[splits.node] = True
        waiting = self.base + _WAITING
        position = np.concatenate([waiting, self.base, self.base + 1, self._resting])
        base = np.concatenate([waiting - 1 + np.where(has_test, 0, self.default), position[count:]])
        node = np.concatenate([np.where(has_test, np.arange(count), -1), np.full(len(position) - count, -1)])
        move = Move(self.placed.data, position, base, node, self._by_offset(stand_ins), self.default)
        moved, self.slots = self.placed.moved(move), self.slots - 1
        # Each lane is read apart, and would repeat the joins of all the others.
        self.placed = moved.stored() if moved.lanes > 1 else moved
        # Each node's first slot in `scanned`, and then its second in what is summed now.
        slots = np.concatenate([np.arange(0, 2 * count, 2), np.arange(2 * count + 1, 4 * count, 2)])
        into, totals = np.tile(np.arange(count), 2), dict[int, np.ndarray]()

        def join(feature: int, more: Histogram) -> None:
            scanned[feature], totals[feature] = scanned[feature].then(more).gathered(slots, into, count), more.totals

        if len(self.placed.holders(waiting).key):
            self.placed.histograms(2 * count, join, mask=_WAITING)
        else:
            for feature, sums in list(scanned.items()):
                join(feature, sums.select(np.arange(0)))
        return totals[0][: len(self.division.children), 1::2]

    @property
    def _scanned_and_derived(self) -> tuple[np.ndarray, np.ndarray]:
        return self.children[self.offset[self.children] > 0], self.first + self.largest

    def onward(self, is_open: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, Standing]:
        """The children that may split in their turn, and where their rows stand. A mark of -1 keeps the parent's."""
        frontier = np.concatenate([children[is_open[children]] for children in self._scanned_and_derived])
        number = np.full(len(is_open), -1)
        number[frontier] = np.arange(len(frontier))
        position, node = self.base[self.parent] + self.offset[self.children], number[self.children]
        mark = np.maximum(marks[self.children], self._marks[self.parent])
        if self.waits:
            position, node, mark = np.concatenate([position, position + 2]), np.tile(node, 2), np.tile(mark, 2)
        node = np.append(node, np.full(len(self._resting), -1))
        return frontier, Standing(
            self.placed, np.append(position, self._resting), node, np.append(mark, self._resting_marks)
        )

    def of_children(self, parent: Histogram, scanned: Histogram, is_open: np.ndarray) -> Histogram:
        """The histogram of those same children, from the whole frontier's."""
        (scanned_children, derived), of_rest = self._scanned_and_derived, np.zeros(parent.nodes, bool)
        of_rest[self._in_frontier] = is_open[derived]
        return parent.children(scanned, np.repeat(self._in_frontier, self.slots), is_open[scanned_children], of_rest)
