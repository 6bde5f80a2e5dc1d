"""The whole payment study: clean, choose predictors, fit, shape and measure."""

from collections import Counter
from dataclasses import replace

from medtree_sql.cleaning.ledger import Ledger, count_ledger, first_reason, repeated_keys
from medtree_sql.cleaning.rules import cleaning_rules
from medtree_sql.columns import Column, ColumnHints
from medtree_sql.config import FitOptions
from medtree_sql.db.source import Source
from medtree_sql.errors import MedtreeError, UsageError, listed
from medtree_sql.notes import is_note
from medtree_sql.payments.factors import plan_factors
from medtree_sql.payments.labels import labelled, read_labels
from medtree_sql.payments.measuring import measure
from medtree_sql.payments.options import StandardsOptions
from medtree_sql.payments.shaping import parse_merges, restated, shaped
from medtree_sql.payments.words import left_out, reason
from medtree_sql.scoring.numbering import read_column, selected
from medtree_sql.sql.render import render
from medtree_sql.training.fit import fit_forest
from medtree_sql.training.progress import Progress, unwatched
from medtree_sql.training.roles import resolve_roles, training_hints
from medtree_sql.training.survey import survey
from medtree_sql.tree.forest import Feature, Forest
from medtree_sql.tree.study import Candidate, Exclusion, Study

_FITTED = 0.7  # the share of the progress bar that fitting takes


def study_hints(options: StandardsOptions) -> ColumnHints:
    hints = training_hints(options.fit_options())
    stay = {options.stay} if options.stay else set()
    needed = (
        None if hints.needed is None or options.drop else hints.needed | {*stay, *options.require, *options.factors}
    )
    return replace(hints, needed=needed, numbers=hints.numbers | stay, codes=hints.codes - stay)


def run_study(source: Source, options: StandardsOptions, progress: Progress = unwatched) -> Forest:
    """A model with standards, from one snapshot of an open source."""
    table = source.table
    merges = parse_merges(options.merge, options.by is not None)
    labels = read_labels(options, table)
    rules = cleaning_rules(options, table)
    more_factors = [_factor(source, name, options) for name in options.factors]
    # Given "= 0", DuckDB expects a handful of rows, and builds each join's hash table of the claims.
    is_kept = f"ABS({first_reason(rules, options.where, source.session.dialect)}) < 1"
    progress("Cleaning", 0.0)
    ledger = count_ledger(source, rules, options.where, table.column(options.payment))
    _require_cases(source, ledger)
    fit_options, restating, notes = _predictors(source, options, options.fit_options(where=is_kept))
    repeats = repeated_keys(source, options.key or (), options.where)

    forest, candidates = _fit(source, options, fit_options, progress)
    forest = shaped(forest, merges)
    kept = selected(source, is_kept)
    features = list({feature.name: feature for feature in (*forest.features, *more_factors)}.values())
    factors = plan_factors(kept, features, {table.column(name).name: cuts for name, cuts in options.cuts.items()})
    measured = measure(
        forest, kept, factors, options, lambda step, done: progress(step, _FITTED + done * (1 - _FITTED))
    )

    exclusions = list(ledger.exclusions)
    if unplaced := ledger.kept - measured.totals.n:
        exclusions.append(Exclusion("no_tree", unplaced, ledger.kept_amount - measured.amount))
    fewest = options.fewest_in_a_sum
    study = Study(
        options.standard,
        options.limit_rule,
        options.k,
        options.min_cases,
        measured.totals,
        measured.diseases,
        tuple(replace(line, amount=None) if 0 < line.n < fewest else line for line in exclusions),
        options.lang,
        stay=table.column(options.stay).name if options.stay else None,
        date_factors=tuple(feature.name for feature in features if feature.type == "date"),
        zero_or_one=tuple(factor.feature.name for factor in factors if factor.zero_or_one),
        repeated_keys=repeats[0],
        repeated_rows=repeats[1],
        candidates=candidates,
        restating=restating,
        without_predictors=measured.totals.n - forest.rows_used,
    )
    stored = {name: value for name, value in forest.options.items() if name != "where"}
    forest = replace(
        forest,
        options=stored | ({"where": options.where} if options.where else {}),
        trees=tuple(restated(*each, fewest) for each in zip(forest.trees, measured.samples, strict=True)),
        left_out=left_out(exclusions, "en", {}),
        # `study_notes` tells of undivided diseases, in the reader's language.
        notes=tuple(note for note in dict.fromkeys((*notes, *forest.notes)) if not is_note(note, "only root")),
        cleaning=rules,
        study=study,
        withheld_below=fewest,
    )
    return labelled(forest, labels)


def _factor(source: Source, name: str, options: StandardsOptions) -> Feature:
    column = source.table.column(name)
    if column.type == "other" or column == source.table.column(options.payment):
        raise UsageError(f"Payment cannot be broken down by {column.name!r}. Take it out of factors.")
    coded = column in map(source.table.column, options.categorical)
    return Feature(column.name, column.type, coded or column.type in ("text", "boolean"))


def _require_cases(source: Source, ledger: Ledger) -> None:
    if not ledger.kept:
        reasons = [f"{line.n:,} for {reason(line, 'en', {})}" for line in ledger.exclusions if line.n]
        if not reasons:
            raise MedtreeError(f"There are no rows in {source.table.name}. Check the source and the table.")
        raise MedtreeError(f"Cleaning left out every row: {'; '.join(reasons)}. Check the columns, or ease the rules.")


def _predictors(
    source: Source, options: StandardsOptions, fit_options: FitOptions
) -> tuple[FitOptions, tuple[str, ...], tuple[str, ...]]:
    """The options with their predictors settled, the columns left out for restating the payment, and notes."""
    if fit_options.features:
        return fit_options, (), ()
    roles = resolve_roles(source, fit_options)
    others = [feature for feature in roles.features if feature.name not in roles.restating]
    restating = (*roles.restating, *_daily_rates(source, options, roles.options, others))
    usable = [feature.name for feature in others if feature.name not in restating]
    aside = f" These nearly restate the payment: {listed(restating)}." if restating else ""
    if not usable:
        raise MedtreeError(f"{source.table.name} has no usable predictor.{aside} Name some with features.")
    if not options.all_features:
        raise UsageError(
            "What a tariff may depend on is your decision. Name the predictors with --features A,B, or give "
            f"--features all, less some with --exclude. The usable columns are: {', '.join(usable)}.{aside}"
        )
    notes = tuple(note for note in roles.notes if not is_note(note, "restating"))
    return _with_features(fit_options, usable), restating, notes


def _daily_rates(source: Source, options: StandardsOptions, fit: FitOptions, features: list[Feature]) -> list[str]:
    """Columns that nearly restate the payment per day, and so, with the stay, the payment."""
    table, dialect = source.table, source.session.dialect
    stay = table.column(options.stay) if options.stay else None
    numbers = [feature.column for feature in features if feature.type == "real" and feature.column != stay]
    if stay is None or not numbers:
        return []
    payment, days = (read_column(source, name) for name in (options.payment, stay.name))
    rows = render("payments/daily_rate", dialect, relation=table.sql, payment=payment, days=days)
    rate = Column("medtree_rate", "real")
    with_rate = replace(source, table=replace(table, sql=rows, columns=(*table.columns, rate), row_number=None))
    return survey(with_rate, fit.model_copy(update={"target": rate.name}), numbers, "regression").restating


def _with_features(options: FitOptions, names: list[str]) -> FitOptions:
    return FitOptions.build(options.given() | {"features": tuple(names)})


def _fit(
    source: Source, options: StandardsOptions, fit_options: FitOptions, progress: Progress
) -> tuple[Forest, tuple[Candidate, ...]]:
    screens = options.all_features if options.screen is None else options.screen
    first = _FITTED * (0.6 if screens else 1.0)
    forest = fit_forest(source, fit_options, lambda step, done: progress(step, done * first))
    if not screens:
        return forest, ()
    insisted = {source.table.column(name).name for name in (options.first_split, *options.cuts) if name}
    candidates = _screened(forest, insisted, options.min_importance)
    kept = {candidate.name for candidate in candidates if candidate.kept}
    if len(kept) < len(candidates):
        fewer = _with_features(fit_options, [feature.name for feature in forest.features if feature.name in kept])
        forest = fit_forest(source, fewer, lambda step, done: progress(step, first + done * (_FITTED - first)))
    return forest, candidates


def _screened(forest: Forest, insisted: set[str], least_percent: float) -> tuple[Candidate, ...]:
    """Rank by importance over all diseases. What a disease splits on first stays, however small the disease."""
    totals = Counter(dict.fromkeys((feature.name for feature in forest.features), 0.0))
    for tree in forest.trees:
        totals.update(tree.importance())
    roots = {tree.root.split.feature for tree in forest.trees if tree.root.split and not tree.is_leaf(tree.root)}
    largest = max(totals.values())
    percents = {name: 100 * total / (largest or 1) for name, total in totals.most_common()}
    return tuple(
        Candidate(name, percent, not largest or percent >= least_percent or name in insisted | roots)
        for name, percent in percents.items()
    )
