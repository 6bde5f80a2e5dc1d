"""Which column plays which part in a fit."""

import re
from dataclasses import dataclass

from medtree_sql import limits
from medtree_sql.columns import Column, ColumnHints
from medtree_sql.config import FitOptions, Task
from medtree_sql.db.source import Source
from medtree_sql.errors import MedtreeError, UsageError, listed
from medtree_sql.notes import note
from medtree_sql.sql.render import Sql
from medtree_sql.training.survey import Survey, looks_like_codes, survey
from medtree_sql.tree.forest import Feature


@dataclass(frozen=True)
class Roles:
    options: FitOptions  # with column names as the source spells them
    task: Task
    target: Column
    features: tuple[Feature, ...]
    by: Column | None
    key: tuple[Column, ...]
    fold: Column | None
    weight: Column | None
    notes: tuple[str, ...]
    restating: tuple[str, ...]  # default predictors that nearly restate the target
    test: Sql | None = None  # true of rows that no tree learns from, and on which the main tree is measured


def training_hints(options: FitOptions) -> ColumnHints:
    codes = {*options.categorical, *options.exclude, *(options.key or ()), options.by}
    numbers = {options.weight}
    if options.stated_task:
        (numbers if options.stated_task == "regression" else codes).add(options.target)
    # Any word of the filter may name a column.
    filtered = {"".join(name) for name in re.findall(r'"([^"]+)"|(\w+)', options.where or "")}
    filtered.update(re.findall(r"""[^\s=<>!(),'"]+""", options.where or ""))  # such as 类别（新）
    named = {options.target, options.fold, *(options.features or ()), *codes, *numbers, *filtered}
    needed, code_names, number_names = (frozenset(filter(None, names)) for names in (named, codes, numbers))
    return ColumnHints(None if options.features is None else needed, code_names, number_names, filtered=bool(filtered))


def resolve_roles(source: Source, options: FitOptions) -> Roles:
    table = source.table
    options = _respelt(options, source)
    target = _usable(table.column(options.target), "the target")
    by, fold, weight = (
        _usable(table.column(name), role) if name else None
        for name, role in ((options.by, "`by`"), (options.fold, "`fold`"), (options.weight, "the weight"))
    )
    if weight and not weight.is_number:
        raise MedtreeError(f"The weight {weight.name!r} holds {weight.type} values. Name a numeric column.")
    key = tuple(map(table.column, table.primary_key if options.key is None else options.key))
    task = _task(options, target)
    if options.features is None:
        taken = {column.name for column in (target, by, fold, weight, *key) if column} | set(options.exclude)
        found = survey(source, options, _few([column for column in table.columns if column.name not in taken]), task)
    else:
        named = [name for name in dict.fromkeys(options.features) if name not in options.exclude]
        if target.name in named:
            raise UsageError(
                f"{target.name!r} is the target, so it cannot be a predictor too. Take it out of features."
            )
        found = Survey(_few([_usable(table.column(name), "a predictor") for name in named]))
    features = tuple(
        Feature(column.name, column.type, column.name in options.categorical or column.type in ("text", "boolean"))
        for column in found.usable
    )
    _check_features(features, options, table.name, found.notes)
    if codes := [f.name for f in features if f.type == "integer" and not f.categorical and looks_like_codes(f.name)]:
        found.notes.append(note("maybe codes", names=listed(codes)))
    return Roles(options, task, target, features, by, key, fold, weight, tuple(found.notes), tuple(found.restating))


def _respelt(options: FitOptions, source: Source) -> FitOptions:
    def spelt(name: str) -> str:
        return source.table.column(name).name

    given = options.given()
    given |= {name: spelt(given[name]) for name in ("target", "by", "fold", "weight", "first_split") if given.get(name)}
    lists = ("features", "exclude", "categorical", "key")
    given |= {name: tuple(map(spelt, given[name])) for name in lists if given.get(name)}
    if marked := [name for name in sorted(source.table.codes) if name not in (options.weight, *options.cuts)]:
        stays_number = options.target if options.stated_task == "regression" else None
        codes = (*given.get("categorical", ()), *(name for name in marked if name != stays_number))
        given["categorical"] = tuple(dict.fromkeys(codes))
    given |= {"cuts": {spelt(name): cuts for name, cuts in options.cuts.items()}} if options.cuts else {}
    return FitOptions.build(given)


def _usable(column: Column, role: str) -> Column:
    if column.type == "other":
        raise MedtreeError(
            f"The column {column.name!r} cannot be {role}: it is no number, text, date or boolean. Cast it in a view."
        )
    return column


def _few(columns: list[Column]) -> list[Column]:
    if len(columns) > limits.MAX_PREDICTORS:
        raise MedtreeError(
            f"There are {len(columns):,} predictors; the limit is {limits.MAX_PREDICTORS}. Name fewer with features."
        )
    return columns


def _task(options: FitOptions, target: Column) -> Task:
    task = options.stated_task or ("regression" if target.is_number else "classification")
    if target.type == "date":
        raise MedtreeError(f"The target {target.name!r} is a date. Predict a number of days or a class instead.")
    if task == "regression" and not target.is_number:
        raise MedtreeError(
            f"The target {target.name!r} holds {target.type} values, and regression needs numbers. "
            "Choose a numeric column, or leave out log and use task=classification."
        )
    return task


def _check_features(features: tuple[Feature, ...], options: FitOptions, table: str, notes: list[str]) -> None:
    if not features:
        raise MedtreeError(" ".join([f"There is no usable predictor in {table}.", *notes, "Name some with features."]))
    by_name = {feature.name: feature for feature in features}
    for option, name in [("first_split", options.first_split), *(("cuts", name) for name in options.cuts)]:
        if name and name not in by_name:
            raise UsageError(f"{option} names {name!r}, which is not among the predictors. Add it to features.")
        if option == "cuts" and by_name[str(name)].categorical:
            raise UsageError(f"cuts names {name!r}, which holds codes. Cut points apply to numbers and dates.")
