"""Where each predictor's values lie."""

from typing import Any, NamedTuple

from medtree_sql.training.queries import figures
from medtree_sql.training.rows import Reader, Rows


class Extent(NamedTuple):
    nulls: int
    low: Any = None
    high: Any = None
    mean: float | None = None  # if it came for next to nothing


def extents(reader: Reader, rows: Rows) -> list[Extent]:
    types, found = [feature.type for feature in reader.roles.features], dict[int, Extent]()
    # DuckDB knows the bounds of stored columns without reading them, unless the query also computes others.
    computed = [] if reader.is_stored(rows) else [i for i, type in enumerate(types) if type not in ("integer", "text")]
    for indexes in ([i for i in range(len(types)) if i not in computed], computed):
        relation, columns = reader.values_of(rows, indexes)
        wanted = [
            [
                f"COUNT(*) - COUNT({x})",
                *[f"MIN({x})", f"MAX({x})"] * (types[i] != "text"),
                *[f"AVG({x})"] * (i in computed),
            ]
            for i, x in zip(indexes, columns, strict=True)
        ]
        answers = figures(reader.source.session, relation, wanted)
        found |= {i: Extent(*answer) for i, answer in zip(indexes, answers, strict=True)}
    return [found[i] for i in range(len(types))]


def bulks(reader: Reader, rows: Rows, known: dict[int, Extent]) -> dict[int, tuple[float, float]]:
    """The mean of each of these predictors, and its mean absolute deviation."""
    dialect = reader.dialect

    def averages(expressions: dict[int, str]) -> dict[int, float]:
        relation, columns = reader.values_of(rows, list(expressions))
        wanted = [[own.format(dialect.double(x))] for own, x in zip(expressions.values(), columns, strict=True)]
        answers = figures(reader.source.session, relation, wanted)
        return {i: average for i, (average,) in zip(expressions, answers, strict=True)}

    means = {i: extent.mean for i, extent in known.items() if extent.mean is not None}
    means |= averages({i: "AVG({})" for i in known if i not in means})
    deviations = averages({i: f"AVG(ABS({{}} - {dialect.double_literal(mean)}))" for i, mean in means.items()})
    return {i: (mean, deviations[i]) for i, mean in means.items()}
