"""Changing fitted trees: merging sibling groups, and putting the study's own figures on the nodes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from medtree_sql.errors import UsageError, listed, suggest
from medtree_sql.payments.figures import Sample
from medtree_sql.scoring.moments import Moments, pooled
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Split, Subtree, Tree

_MERGE = re.compile(r"(?:(?P<group>.*):)?\s*(?P<ids>\d{1,9}(?:\s*\+\s*\d{1,9})+)", re.DOTALL)
_SEPARATOR = re.compile(r"(\+\s*\d+)\s*[,，]\s*")


def parse_merges(requests: Sequence[str], grouped: bool) -> list[tuple[str | None, list[int]]]:
    merges = []
    # A comma separates two requests only after a group's number, since a disease's name may hold one.
    for request in (part for text in requests for part in _SEPARATOR.sub("\\1\0", text).split("\0")):
        found = _MERGE.fullmatch(request)
        if not found or (found["group"] is not None) != grouped:
            example = "DISEASE:4+5" if grouped else "4+5"
            raise UsageError(f"{request!r} names no groups to merge. Write {example}, with the report's numbers.")
        merges.append((found["group"], sorted({int(id) for id in found["ids"].split("+")})))
    return merges


def shaped(forest: Forest, merges: Sequence[tuple[str | None, list[int]]]) -> Forest:
    """Merge in the order given, and send a claim that no split can place down the largest branch."""
    trees = {tree.group: tree for tree in forest.trees}
    for group, ids in merges:
        if group not in trees:
            raise UsageError(f"There is no disease {group!r}. {suggest(str(group), map(str, trees), 'disease')}")
        trees[group] = _merged(trees[group], ids)
    return replace(forest, trees=tuple(_renumbered(_with_defaults(tree)) for tree in trees.values()))


def _merged(tree: Tree, ids: list[int]) -> Tree:
    families = {node.id: [kid.id for kid in tree.children(node) if tree.is_leaf(kid)] for node in tree.inner_nodes()}
    parent = next((tree.node(id) for id, family in families.items() if set(ids) <= set(family)), None)
    name = "+".join(map(str, ids)) + (f" of {tree.group!r}" if tree.group is not None else "")
    if parent is None or len(ids) < 2:
        pairs = ["+".join(map(str, family)) for family in families.values() if len(family) > 1]
        remedy = f"These are: {listed(pairs, 20)}." if pairs else "This tree has only one group."
        raise UsageError(f"Cannot merge {name}: only groups from one split are siblings. {remedy}")
    if len(ids) == len(parent.children):
        return replace(tree, stops=tuple(sorted({*tree.stops, parent.id} - set(ids))))
    assert parent.split
    children = [id for id in parent.children if id not in ids[1:]]
    moves = [children.index(ids[0] if id in ids else id) for id in parent.children]
    split = _rerouted(parent.split, moves)
    if len(set(split.bands)) < len(split.bands):
        raise UsageError(f"Cannot merge {name}: their bands of {split.feature} do not touch. Merge neighbours.")
    default = None if parent.default is None else moves[parent.default]
    first, weight = tree.node(ids[0]), sum(tree.node(id).weight for id in ids)
    changed = {
        parent.id: replace(parent, children=tuple(children), split=split, default=default),
        first.id: Node(first.id, sum(tree.node(id).n for id in ids), weight, first.value, 0.0, first.mean),
    }
    return replace(tree, nodes=tuple(changed.get(node.id, node) for node in tree.nodes))


def _rerouted(split: Split, moves: list[int]) -> Split:
    null_branch = None if split.null_branch is None else moves[split.null_branch]
    if split.levels:
        levels: list[tuple[str, ...]] = [()] * (max(moves) + 1)
        for branch, own in zip(moves, split.levels, strict=True):
            levels[branch] += own
        return replace(split, levels=tuple(levels), null_branch=null_branch)
    bands = [moves[band] for band in split.bands]
    edges = [i for i in range(len(split.cuts)) if bands[i] != bands[i + 1]]
    cuts, kept = tuple(split.cuts[i] for i in edges), (bands[0], *(bands[i + 1] for i in edges))
    return replace(split, cuts=cuts, bands=kept, null_branch=null_branch)


def _with_defaults(tree: Tree) -> Tree:
    def settled(node: Node) -> Node:
        if not node.children or node.default is not None:
            return node
        weights = [tree.node(id).weight for id in node.children]
        return replace(node, default=weights.index(max(weights)))

    return replace(tree, nodes=tuple(map(settled, tree.nodes)))


def _renumbered(tree: Tree) -> Tree:
    """Close the gaps that merging some branches of a wider split has left."""
    order = [tree.root]
    for node in order:
        order.extend(tree.node(id) for id in node.children)
    if len(order) == len(tree.nodes):
        return tree
    ids = {node.id: new for new, node in enumerate(order, 1)}
    nodes = tuple(replace(node, id=ids[node.id], children=tuple(ids[id] for id in node.children)) for node in order)
    return replace(tree, nodes=nodes, stops=tuple(ids[id] for id in tree.stops if id in ids))


def restated(tree: Tree, samples: Sequence[Sample], fewest: int) -> Tree:
    """The nodes in use get the figures of all kept cases; any node of fewer than `fewest` loses its amounts."""
    known: dict[int, tuple[Moments, Moments]] = {sample.leaf: (sample.money, sample.logs) for sample in samples}
    for node in reversed(tree.inner_nodes()):
        known[node.id] = pooled(known[id][0] for id in node.children), pooled(known[id][1] for id in node.children)

    def current(node: Node) -> Node:
        if node.id in known:
            money, logs = known[node.id]
            node = replace(
                node, n=money.n, weight=float(money.n), value=logs.mean, deviance=logs.squares, mean=money.mean
            )
        return replace(node, value=0.0, deviance=0.0, mean=None) if node.n < fewest else node

    nodes = tuple(map(current, tree.nodes))
    return replace(tree, nodes=nodes, subtrees=tree.subtrees if nodes[0].n >= fewest else (Subtree(1, 0.0, 0.0, 0.0),))
