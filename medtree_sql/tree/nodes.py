"""A fitted tree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, dataclass_transform


@dataclass_transform(frozen_default=True)
def _record[Record](cls: type[Record]) -> type[Record]:
    """Frozen for the type checker only: a frozen instance takes four times as long to make, and there are many."""
    return dataclass(slots=True, unsafe_hash=True)(cls)


@_record
class Split:
    """Sends a value to a branch. A value that it does not name is left to the node's surrogates and default."""

    feature: str
    # Numbers, and dates as seconds since 1970: band i is cuts[i-1] <= x < cuts[i], and goes to branch bands[i].
    cuts: tuple[float, ...] = ()
    bands: tuple[int, ...] = ()
    # Codes: the levels of each branch.
    levels: tuple[tuple[str, ...], ...] = ()
    null_branch: int | None = None


@_record
class Surrogate:
    split: Split
    agreement: float
    adjusted: float


class Score(NamedTuple):
    """One predictor's best split of a node."""

    feature: str
    score: float
    # ID3: the gain in bits. CHAID: the test statistic. CART: the same as the score.
    detail: float
    # False: the best of a grid of cuts, where the search stopped on proving that no finer cut could win the node.
    exact: bool = True


@_record
class Node:
    id: int  # 1 for the root, then level by level; pruning renumbers nothing
    n: int
    weight: float
    value: float  # the mean on the fitted scale, or the index of the class
    deviance: float  # the sum of squares, or the cost of errors, were this a leaf
    mean: float | None = None  # in the target's own units
    class_weights: tuple[float, ...] = ()
    probabilities: tuple[float, ...] = ()
    children: tuple[int, ...] = ()
    split: Split | None = None
    surrogates: tuple[Surrogate, ...] = ()
    default: int | None = None  # the branch of a row that no split can place; None keeps it at this node
    improvement: float = 0.0
    alpha: float | None = None  # per case; pruning at this or more removes the split; None: never
    scores: tuple[Score, ...] = ()


@_record
class Subtree:
    """A row of the pruning table. Risks are per case, on the fitted scale."""

    n_leaves: int
    alpha: float
    risk: float
    risk_se: float
    cv_risk: float | None = None
    cv_se: float | None = None
    cv_accuracy: float | None = None


Path = tuple[tuple[Node, int], ...]  # each ancestor, and the branch taken there


@_record
class Tree:
    """The tree as grown, and where it is cut back."""

    group: str | None
    nodes: tuple[Node, ...]
    subtrees: tuple[Subtree, ...]  # smallest first
    stops: tuple[int, ...] = ()  # nodes that have a split but serve as leaves

    @property
    def root(self) -> Node:
        return self.nodes[0]

    def node(self, id: int) -> Node:
        return self.nodes[id - 1]

    def is_leaf(self, node: Node) -> bool:
        return not node.children or node.id in self.stops

    def children(self, node: Node) -> list[Node]:
        return [] if self.is_leaf(node) else [self.node(id) for id in node.children]

    def walk(self) -> Iterator[tuple[Node, Path]]:
        """The nodes in use, each before its children, with the way to it."""
        waiting: list[tuple[Node, Path]] = [(self.root, ())]
        while waiting:
            node, path = waiting.pop()
            yield node, path
            branches = enumerate(self.children(node))
            waiting.extend(reversed([(child, (*path, (node, branch))) for branch, child in branches]))

    def _in_use(self, inner: bool) -> list[Node]:
        """In the order of `walk`, without the cost of the ways."""
        found, waiting, stops = [], [self.root], set(self.stops)
        while waiting:
            node = waiting.pop()
            if is_inner := bool(node.children) and node.id not in stops:
                waiting += [self.nodes[id - 1] for id in reversed(node.children)]
            if is_inner == inner:
                found.append(node)
        return found

    def leaves(self) -> list[Node]:
        return self._in_use(inner=False)

    def inner_nodes(self) -> list[Node]:
        return self._in_use(inner=True)

    def pruned(self, alpha: float) -> Tree:
        """The smallest best subtree at this cost per leaf, cut from the tree as grown."""
        stops, waiting = [], [self.root]
        while waiting:
            node = waiting.pop()
            if node.children and node.alpha is not None and node.alpha <= alpha:
                stops.append(node.id)
            else:
                waiting.extend(self.node(id) for id in node.children)
        return replace(self, stops=tuple(sorted(stops)))

    @property
    def subtree(self) -> Subtree | None:
        """The pruning table's row for the tree in use; None if it was shaped by hand or keeps idle splits."""
        leaves = len(self.leaves())
        row = next((row for row in self.subtrees if row.n_leaves == leaves), None)
        return row if row and (not self.stops or self.pruned(row.alpha).stops == self.stops) else None

    def importance(self) -> dict[str, float]:
        """Each predictor's improvements in the tree in use, with a surrogate's share by its adjusted agreement."""
        totals: dict[str, float] = {}
        for node in self.inner_nodes():
            assert node.split
            for split, share in [(node.split, 1.0), *((other.split, other.adjusted) for other in node.surrogates)]:
                totals[split.feature] = totals.get(split.feature, 0.0) + node.improvement * share
        return totals
