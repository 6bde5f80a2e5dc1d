"""The report of a model: one page that needs no script and no network."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from html import escape
from itertools import count
from typing import Any

from markupsafe import Markup

from medtree_sql.config import Language
from medtree_sql.notes import translated
from medtree_sql.payments.tables import diseases_table, exclusions_table, standards_table
from medtree_sql.payments.words import cell_name, disease_name, study_notes
from medtree_sql.report import charts
from medtree_sql.report.charts import Figure
from medtree_sql.report.columns import BLANK, heading, is_blank, spelt
from medtree_sql.report.diagram import diagram
from medtree_sql.report.evaluation import evaluation_section
from medtree_sql.report.markup import bar, fill, table
from medtree_sql.report.summary import headline_figures, ledger_rows, screening_rows
from medtree_sql.report.words import definitions, origin_line, say
from medtree_sql.scoring.evaluation import Evaluation
from medtree_sql.tree import tables
from medtree_sql.tree.bulk import collector_paused
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Tree
from medtree_sql.tree.rules import Wording, merged_conditions
from medtree_sql.tree.study import Disease

Row = dict[Any, Any]
_LEVELS_IN_A_RULE = 10
_LONG_RULE = 90
_MOST_BARS = 10
_STANDARDS = (
    *("leaf", "rule", "n", "share", "standard", "limit", "mean", "median", "mean_within_limit", "p25", "p75"),
    *("sd", "cv", "weight", "n_over", "excess"),
)
_OVERVIEW = (
    *("group_name", "n", "groups", "mean", "riv", "riv_log", "riv_log_cv", "n_over", "share_over", "excess"),
    "flags",
)


@dataclass
class Section:
    """One tree's part of the page."""

    title: str
    facts: list[tuple[str, str]]
    diagram: Markup
    leaves: Markup
    figures: list[Figure]
    factors: list[Markup] = field(default_factory=list)


@collector_paused()
def report_page(
    forest: Forest,
    lang: Language | None = None,
    evaluation: Evaluation | None = None,
    standards: list[Row] | None = None,
) -> str:
    """`standards` are the rows of `standards_table`, from a caller that has them already."""
    language = lang or forest.language
    wording = Wording(forest, language, _LEVELS_IN_A_RULE)
    parts = _study_parts(wording, standards) if forest.study else _model_parts(wording)
    return str(
        fill(
            "report",
            language,
            origin=origin_line(forest, language),
            version=forest.origin.version,
            tiles=[(name, spelt(column, value)) for name, column, value in headline_figures(forest, language)],
            notes=study_notes(forest, language),
            evaluation=evaluation and evaluation_section(forest, evaluation, language),
            is_study=forest.study is not None,
            **parts,
        )
    )


def _study_parts(wording: Wording, standards: list[Row] | None) -> dict[str, Any]:
    forest, language = wording.forest, wording.language
    assert forest.study
    diseases = diseases_table(forest, language).to_dict("records")
    groups = iter(standards or standards_table(forest, language).to_dict("records"))
    # The table would repeat the figure that is the standard.
    columns = [name for name in _STANDARDS if name != forest.study.standard_rule.replace("-", "_")]
    sections = []
    for tree, disease, row in zip(forest.trees, forest.study.diseases, diseases, strict=True):
        figures = [
            charts.box_plots(disease.groups, language),
            charts.pruning_curve(tree, language) if forest.fit_options.family == "cart" else None,
            *(charts.qq_plot(disease.quantiles, language, log=log) for log in (False, True)),
            _importance(wording, tree),
        ]
        sections.append(
            Section(
                _titled(row["group_name"], disease.group),
                _facts(
                    row, ("n", "groups", "mean", "riv", "riv_log", "riv_log_cv", "kruskal_h", "kruskal_p"), language
                ),
                diagram(forest, tree, language),
                _leaf_table(wording, tree, columns, groups),
                [figure for figure in figures if figure],
                _factor_tables(wording, disease),
            )
        )
    ledger = ledger_rows(forest, exclusions_table(forest, language), language)
    screened = [row | {"importance": bar(row["importance"])} for row in screening_rows(forest, language)]
    omitting = [disease.totals.excess_omits for disease in forest.study.diseases]
    overview = table(_OVERVIEW, map(partial(_overview_row, language), count(), diseases, sections, omitting), language)
    return {
        "title": say("standards title", language),
        "overview": overview + Markup('<p class="key">{}</p>').format(say("at least", language) * any(omitting)),
        "exclusions": table(("reason", "rows", "amount"), ledger, language),
        "screening": screened and table(("feature", "decision", "importance"), screened, language),
        "definitions": definitions(forest, language),
        "sections": sections,
    }


def _overview_row(language: Language, index: int, row: Row, section: Section, omits: int) -> Row:
    if omits:
        row = row | {"excess": "≥ " * (not is_blank(row["excess"])) + spelt("excess", row["excess"]), "flags": ""}
    if row["flagged"] and not row["flags"]:
        row = row | {"flags": say("to review", language, count=row["flagged"])}
    return row | {"group_name": _link(index, section.title)}


def _model_parts(wording: Wording) -> dict[str, Any]:
    forest, language = wording.forest, wording.language
    frame = tables.leaves(forest, language)
    if forest.classes:
        columns = ["leaf", "rule", "n", "predicted_class", "support", "confidence"]
        names = [str(forest.prediction(leaf)) for tree in forest.trees for leaf in tree.leaves()]
        frame["predicted_class"] = [wording.level(forest.target.name, name) for name in names]
    else:
        columns = [
            "leaf",
            "rule",
            "n",
            "share",
            "prediction",
            *(["mean_log", "sd_log"] if "sd_log" in frame else ["sd"]),
        ]
    leaves, is_cart = iter(frame.to_dict("records")), forest.fit_options.family == "cart"
    facts = ("n", "groups", "risk", "cv_risk", *(["cv_accuracy"] if forest.classes else []))
    sections, overview = [], []
    for index, tree in enumerate(forest.trees):
        title = _titled(disease_name(wording, tree.group), tree.group)
        row = {"tree": _link(index, title), "n": tree.root.n, "groups": len(tree.leaves())}
        row |= {name: getattr(tree.subtree, name, None) for name in facts[2:]}
        overview.append(row)
        figures = [
            _importance(wording, tree),
            charts.pruning_curve(tree, language) if is_cart else _root(wording, tree),
        ]
        rules = _leaf_table(wording, tree, columns, leaves)
        shown = [figure for figure in figures if figure]
        sections.append(Section(title, _facts(row, facts, language), diagram(forest, tree, language), rules, shown))
    left_out = [{"reason": translated(reason, language), "rows": rows} for reason, rows in forest.left_out.items()]
    return {
        "title": say("model title", language, target=wording.column(forest.target.name)),
        "overview": forest.by and table(("tree", *facts), overview, language),
        "exclusions": left_out and table(("reason", "rows"), left_out, language),
        "screening": None,
        "definitions": [],
        "sections": sections,
    }


def _titled(name: str, code: str | None) -> str:
    return name[:1].upper() + name[1:] if code is None else name if name == code else f"{name} ({code})"


def _link(index: int, title: str) -> Markup:
    return Markup('<a href="#t{}">{}</a>').format(index, title)


def _facts(row: Row, names: tuple[str, ...], language: Language) -> list[tuple[str, str]]:
    return [(heading(name, language), text) for name in names if (text := spelt(name, row[name])) != BLANK]


def _leaf_table(wording: Wording, tree: Tree, columns: list[str], rows: Iterator[Row]) -> Markup:
    own = list(_leaf_rows(wording, tree, rows))
    is_wordy = sum(row["length"] for row in own) > len(own) * _LONG_RULE
    return table(columns, own, wording.language, above="rule" * is_wordy)


def _leaf_rows(wording: Wording, tree: Tree, rows: Iterator[Row]) -> Iterator[Row]:
    """This tree's rows, with long lists of codes folded away and any remarks under the rule."""
    for node, path in tree.walk():
        if tree.is_leaf(node):
            row = next(rows)
            conditions = merged_conditions(path)
            # A span for each condition, so that lines break between them.
            texts = [escape(wording.condition(condition)) for condition in conditions] or [escape(row["rule"])]
            rule = Markup("<span>" + f"</span> <span><i>{say('and', wording.language)}</i> ".join(texts) + "</span>")
            if any(len(condition.levels or ()) > _LEVELS_IN_A_RULE for condition in conditions):
                more = say("every code", wording.language)
                rule += Markup("<details><summary>{}</summary>{}</details>").format(more, row["rule"])
            if row.get("flags"):
                rule += Markup("<mark>{}</mark>").format(row["flags"])
            yield row | {"rule": rule, "length": len(row["rule"])}


def _importance(wording: Wording, tree: Tree) -> Figure | None:
    ranked = sorted(tree.importance().items(), key=lambda item: -item[1])[:_MOST_BARS]
    if not ranked or ranked[0][1] <= 0:
        return None
    rows = [{"feature": wording.column(name), "importance": bar(total / ranked[0][1])} for name, total in ranked]
    return Figure(say("importance", wording.language), table(("feature", "importance"), rows, wording.language))


def _root(wording: Wording, tree: Tree) -> Figure | None:
    scores = tables.splits(replace(wording.forest, trees=(tree,))).query("node == 1")
    if scores.empty:
        return None
    columns = [name for name in ("feature", "entropy", "gain", "statistic", "p_adjusted", "score") if name in scores]
    rows = [row | {"feature": wording.column(row["feature"])} for row in scores.to_dict("records")]
    return Figure(say("root", wording.language), table(columns, rows, wording.language), columns=2)


def _factor_tables(wording: Wording, disease: Disease) -> list[Markup]:
    language, made = wording.language, []
    heads = (*(heading(name, language) for name in ("n", "share")), say("money", language), heading("mean", language))
    head = Markup("").join(Markup("<th>{}").format(name) for name in heads)
    for factor, cells in disease.factors.items():
        money, lines = sum(cell.amount for cell in cells), []
        for cell in cells:
            share, money_share = cell.n / disease.totals.n, cell.amount / money
            lines.append(
                f'<tr style="--a:{share:.0%};--b:{money_share:.0%}">'
                f'<td class="text">{escape(cell_name(wording, factor, cell))}<td>{cell.n:,}'
                f"<td>{share:.1%}<td>{money_share:.1%}<td>{spelt('mean', cell.amount / cell.n)}"
            )
        top = f'<table class="factor"><thead><tr><th class="text">{escape(wording.column(factor))}{head}<tbody>'
        made.append(Markup(f"{top}{''.join(lines)}</table>"))
    return made
