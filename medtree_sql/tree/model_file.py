"""A model as versioned JSON, checked on the way in."""

import json
import math
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from itertools import pairwise

from pydantic import ConfigDict, TypeAdapter, ValidationError

from medtree_sql import limits
from medtree_sql.columns import ColumnType
from medtree_sql.errors import MedtreeError
from medtree_sql.tree.bulk import collector_paused
from medtree_sql.tree.forest import FORMAT_VERSION, Feature, Forest
from medtree_sql.tree.nodes import Node, Split, Tree
from medtree_sql.tree.study import Study

_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # the years 1 and 9999
_LARGEST = 1e300


@cache
def _adapter() -> TypeAdapter[tuple[Forest]]:
    # A dataclass takes its settings from what contains it, hence the tuple.
    return TypeAdapter(tuple[Forest], config=ConfigDict(allow_inf_nan=False, extra="forbid"))


def to_json(forest: Forest) -> str:
    body = _adapter().dump_json((forest,), exclude_defaults=True).decode()
    return f'{{"format":"{forest.format}","format_version":{forest.format_version},{body[2:-1]}\n'


@collector_paused()
def from_json(text: bytes | str, name: str) -> Forest:
    """Read a model; `name` says where it came from, for errors."""
    try:
        document = json.loads(text)
        if not isinstance(document, dict) or document.get("format") != Forest.format:
            raise MedtreeError(f"{name} is not a medtree model. Give a file written by `medtree fit` or `standards`.")
        version = document.get("format_version", 0)
        _require(type(version) is int and version >= 1, "its format version is missing")
        if version > FORMAT_VERSION:
            raise MedtreeError(
                f"{name} was written by a newer release (format {version}; this one reads {FORMAT_VERSION}). "
                "Upgrade medtree-sql to open it."
            )
        (forest,) = _adapter().validate_python((document,))
        _check(forest)
    except ValidationError as error:
        problem = error.errors()[0]
        raise _damaged(name, f"{'.'.join(map(str, problem['loc'][1:]))}: {problem['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise _damaged(name, str(error)) from None
    return forest


def _damaged(name: str, cause: str) -> MedtreeError:
    return MedtreeError(f"The model {name} is damaged ({cause[:200]}). Restore it from a copy, or fit it again.")


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise ValueError(cause)


def _check(forest: Forest) -> None:
    try:
        forest.fit_options  # noqa: B018
    except MedtreeError as error:
        raise ValueError(str(error)) from None
    groups = [tree.group for tree in forest.trees]
    _require(groups and len(set(groups)) == len(groups), "it needs one tree for each group")
    _require(None not in groups if forest.by else groups == [None], "its groups do not fit its `by` column")
    _require(bool(forest.classes) == (forest.task == "classification"), "its classes do not fit its task")
    _check_levels(forest.classes, forest.target.type)
    if forest.by:
        _check_levels(map(str, groups), forest.by.type)
    features = {feature.name: feature for feature in forest.features}
    for tree in forest.trees:
        _check_shape(tree)
        _check_figures(tree)
        for node in tree.nodes:
            _check_node(node, features, len(forest.classes))
    for rule in forest.cleaning:
        _require(rule.test.is_test and rule.test.is_well_formed, f"the cleaning rule {rule.name!r} is malformed")
        for term in rule.test.walk():
            _check_levels(term.levels, term.column.type if term.column else "text")
    if forest.study:
        _check_study(forest, forest.study)


def _check_study(forest: Forest, study: Study) -> None:
    _require(not forest.classes and forest.fit_options.log, "it has standards but does not fit a log payment")
    _require([d.group for d in study.diseases] == [t.group for t in forest.trees], "its standards do not fit its trees")
    for tree, disease in zip(forest.trees, study.diseases, strict=True):
        leaves = [leaf.id for leaf in tree.leaves()]
        _require([group.leaf for group in disease.groups] == leaves, "its standards do not fit its leaves")
        _require(all(node.default is not None for node in tree.inner_nodes()), "some claims would get no group")
        _require(disease.totals.n == sum(group.n for group in disease.groups), "its cases do not add up")
        cells = [cell for name in study.date_factors for cell in disease.factors.get(name, ())]
        days = [edge for cell in cells for edge in (cell.low, cell.high) if edge]
        _require(all(_FIRST_SECOND <= edge <= _LAST_SECOND for edge in days), "a date is out of range")


def _check_shape(tree: Tree) -> None:
    ids = list(range(1, len(tree.nodes) + 1))
    _require(ids and [node.id for node in tree.nodes] == ids, "nodes are missing or out of order")
    _require([child for node in tree.nodes for child in node.children] == ids[1:], "the nodes do not form a tree")
    depths = {1: 0}
    for node in tree.nodes:
        _require(depths.get(node.id, math.inf) <= limits.MAX_DEPTH, "a node is too deep or cut off")
        depths.update(dict.fromkeys(node.children, depths[node.id] + 1))
    _require(set(tree.stops) <= depths.keys(), "it is pruned at a node that does not exist")
    _require(tree.subtrees and tree.root.n > 0 and tree.root.weight > 0, "a tree has no cases or no pruning table")


def _check_figures(tree: Tree) -> None:
    """Charts take differences and multiples of these, which must not overflow."""
    figures = [x for node in tree.nodes for x in (node.weight, node.value, node.deviance, node.mean, node.improvement)]
    figures += [x for row in tree.subtrees for x in (row.n_leaves, row.risk, row.risk_se, row.cv_risk, row.cv_se)]
    _require(max(map(abs, filter(None, figures))) < _LARGEST, "a figure is out of range")


def _check_node(node: Node, features: dict[str, Feature], classes: int) -> None:
    _require(
        0 <= node.n < 2**63 and (node.weight > 0 if node.n else node.weight == 0),
        f"node {node.id} has an impossible size",
    )
    _require(min((node.deviance, *node.class_weights)) >= 0, f"node {node.id} has a negative sum")
    _require(all(score.feature in features for score in node.scores), f"node {node.id} scores an unknown predictor")
    _require(len(node.probabilities) == len(node.class_weights) == classes, f"node {node.id} has the wrong classes")
    _require(not classes or node.value in range(classes), f"node {node.id} predicts an unknown class")
    _require(bool(node.split) == bool(node.children) and len(node.children) != 1, f"node {node.id} lacks a branch")
    if node.split:
        branches = range(len(node.children))
        _require(node.default is None or node.default in branches, f"node {node.id} has an unknown default")
        for split in (node.split, *(surrogate.split for surrogate in node.surrogates)):
            _require(split.feature in features, f"node {node.id} splits on an unknown predictor")
            _check_split(split, features[split.feature], branches)


def _check_split(split: Split, feature: Feature, branches: range) -> None:
    cause = f"a split on {feature.name!r} is malformed"
    _require(split.null_branch is None or split.null_branch in branches, cause)
    if feature.categorical:
        levels = [level for branch in split.levels for level in branch]
        _require(len(split.levels) == len(branches) and levels and len(set(levels)) == len(levels), cause)
        _require(not split.bands and not split.cuts, cause)
        _check_levels(levels, feature.type)
    else:
        _require(not split.levels and len(split.bands) == len(split.cuts) + 1, cause)
        _require(all(band in branches for band in split.bands) and all(a < b for a, b in pairwise(split.cuts)), cause)
        _require(feature.type != "date" or all(_FIRST_SECOND <= cut <= _LAST_SECOND for cut in split.cuts), cause)


def _check_levels(levels: Iterable[str], type: ColumnType) -> None:
    for level in levels:
        if type == "date":
            _require(datetime.fromisoformat(level).tzinfo is None, f"{level!r} has a time zone")
        elif type in ("integer", "real"):
            _require(
                math.isfinite(float(level)) and (type == "real" or str(int(level)) == level), f"bad code {level!r}"
            )
        elif type == "boolean":
            _require(level in ("true", "false"), f"{level!r} is not true or false")
