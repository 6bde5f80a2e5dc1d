"""The cleaning rules of a study, in the order in which they claim a row."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from medtree_sql.columns import Column
from medtree_sql.config import Names, Options
from medtree_sql.errors import MedtreeError
from medtree_sql.tree.cleaning_rules import CleaningRule, Term
lazy from medtree_sql.cleaning.own_rules import parse_rule
lazy from medtree_sql.db.session import Table


def _by_name(rules: Any) -> Any:
    """Each of `name: condition` or a bare condition, which is then its own name."""
    if not isinstance(rules, str | list | tuple):
        return rules
    named: dict[str, str] = {}
    for rule in map(str, [rules] if isinstance(rules, str) else rules):
        name, colon, condition = rule.partition(":")
        has_name = colon and not set(name) & set("'\"")
        if name.strip() in named and has_name:
            raise ValueError(f"two rules are called {name.strip()!r}")
        named |= {name.strip(): condition} if has_name else {rule: rule}
    return named


class CleaningOptions(Options):
    payment: str = Field(description="The column of amounts paid.")
    by: str | None = Field(None, description="The disease column: each of its values gets a tree.")
    stay: str | None = Field(None, description="The column of days in hospital.")
    min_stay: float = Field(1, description="Leave out stays shorter than this.")
    min_payment: float = Field(100, ge=0, description="Leave out payments below this.")
    require: Names = Field((), description="Leave out rows missing these, as for payment, disease and stay.")
    keep_missing_stay: bool = Field(False, description="Keep rows whose stay is missing.")
    drop: Annotated[dict[str, str], BeforeValidator(_by_name)] = Field(
        {}, description="Your own rule: leave out the rows that meet it, as in \"transfers: outcome = 'transfer'\"."
    )


def cleaning_rules(options: CleaningOptions, table: Table) -> tuple[CleaningRule, ...]:
    payment = _numeric(table, options.payment, "payment")
    stay = _numeric(table, options.stay, "stay") if options.stay else None
    rules = []
    if stay:
        rules.append(CleaningRule("short_stay", stay.name, _compared(stay, "<", options.min_stay), options.min_stay))
    if options.min_payment:
        test = _compared(payment, "<", options.min_payment)
        rules.append(CleaningRule("low_payment", payment.name, test, options.min_payment))
    else:
        rules.append(CleaningRule("not_positive", payment.name, _compared(payment, "<=", 0.0)))
    required = (options.payment, options.by, None if options.keep_missing_stay else options.stay, *options.require)
    for column in dict.fromkeys(table.column(name) for name in required if name):
        rules.append(CleaningRule("missing", column.name, Term("missing", column=column)))
    for name, condition in options.drop.items():
        rules.append(CleaningRule("own", name, parse_rule(condition, table)))
    return tuple(rules)


def _numeric(table: Table, name: str, role: str) -> Column:
    column = table.column(name)
    if not column.is_number:
        raise MedtreeError(f"The {role} column {column.name!r} holds {column.type}, not numbers. Name a numeric one.")
    return column


def _compared(column: Column, op: str, bound: float) -> Term:
    return Term(op, (Term("value", column=column), Term("number", number=float(bound))))
