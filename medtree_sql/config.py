"""Options, each with its default stated once. Python keywords, flags and job files all use these schemas."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from medtree_sql import limits
from medtree_sql.errors import UsageError, suggest

Algorithm = Literal["cart", "id3", "id3-improved", "chaid", "exhaustive-chaid"]
Task = Literal["regression", "classification"]
Language = Literal["en", "zh"]


def comma_list(value: Any) -> Any:
    if isinstance(value, str):
        return tuple(name.strip() for name in value.replace("，", ",").split(",") if name.strip())
    return value


def label(value: Any) -> str:
    """The text by which a model knows a code, class or group, whatever type it arrived in."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _by_label(value: Any) -> Any:
    return {label(key): _by_label(item) for key, item in value.items()} if isinstance(value, Mapping) else value


Names = Annotated[tuple[str, ...], BeforeValidator(comma_list)]
NonNegative = Annotated[float, Field(ge=0)]


class Options(BaseModel):
    """A frozen set of options that refuses unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    @classmethod
    def build(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UsageError(cls._explain(error)) from None

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        problems = error.errors()
        problem = next((item for item in problems if item["type"] == "extra_forbidden"), problems[0])
        name = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            return f"Unknown option {name!r}. {suggest(name, cls.model_fields, 'option')}"
        if problem["type"] == "missing":
            return f"The option {name!r} is required."
        message = problem["msg"].removeprefix("Value error, ").rstrip(".")
        field = cls.model_fields.get(name)
        return f"Bad value for {name!r}: {message}. {field.description or ''}".strip() if field else f"{message}."

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """Remove these options from a call's keywords, and build them."""
        names = [field.alias or name for name, field in cls.model_fields.items()]
        return cls.build({name: values.pop(name) for name in names if name in values})

    def given(self) -> dict[str, Any]:
        """The options that the user set, without the defaults."""
        return self.model_dump(exclude_unset=True)


class SourceOptions(Options):
    """How to reach and read a source. None of these is stored in a model."""

    encoding: str | None = Field(None, description="A text file's encoding, if not UTF-8, UTF-16, GB18030 or cp1252.")
    separator: str | None = Field(None, description="A text file's field separator, if it cannot be told.")
    decimal: Literal[".", ","] | None = Field(None, description="A file's decimal mark, if it cannot be told.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="How to read a date such as 01/02/2024.")
    sheet: str | None = Field(None, description="The workbook sheet to read.")
    # `copy` is a method of every pydantic model, so the attribute has another name.
    copy_rows: bool = Field(
        False, alias="copy", description="Stream the needed columns into a private temporary DuckDB file first."
    )
    password_env: str | None = Field(None, description="The environment variable that holds the database password.")
    timeout: float | None = Field(None, gt=0, description="Seconds after which any one statement is cancelled.")
    threads: int | None = Field(None, ge=1, description="Threads for the embedded DuckDB.")
    memory_limit: str | None = Field(None, description="Memory for the embedded DuckDB, such as 2GB.")
    scratch_dir: Path | None = Field(None, description="Where the embedded DuckDB spills and copies are kept.")
    log_sql: Path | None = Field(None, description="Record every statement in this file.")


# max_depth, min_samples_split, min_samples_leaf
_GROWTH_DEFAULTS = {"cart": (7, 20, 7), "chaid": (3, 100, 50), "id3": (limits.MAX_DEPTH, 2, 1)}
_USED_ONLY_BY = {
    "cart": ("criterion", "priors", "costs", "max_surrogates", "prune"),
    "chaid": ("alpha_merge", "alpha_split"),
    "id3": ("min_gain",),
}


def _family(algorithm: str) -> str:
    return algorithm.removesuffix("-improved").removeprefix("exhaustive-")


def unused_by(algorithm: str) -> list[str]:
    """The options that mean nothing to an algorithm."""
    return [name for family, names in _USED_ONLY_BY.items() if family != _family(algorithm) for name in names]


class GrowthOptions(Options):
    """How trees are grown and pruned."""

    algorithm: Algorithm = Field("cart", description="The split rule.")
    max_depth: int | None = Field(
        None,
        ge=0,
        le=limits.MAX_DEPTH,
        description="Depth below the root, or none. Default: CART 7, CHAID 3, ID3 none.",
    )
    min_samples_split: int | None = Field(
        None, ge=2, description="Rows a node needs to be split. Default: CART 20, CHAID 100, ID3 2."
    )
    min_samples_leaf: int | None = Field(None, ge=1, description="Rows a leaf needs. Default: CART 7, CHAID 50, ID3 1.")
    max_surrogates: int = Field(5, ge=0, le=limits.MAX_SURROGATES, description="CART: stand-in splits for NULLs.")
    cv: int = Field(10, ge=0, le=limits.MAX_FOLDS, description="Cross-validation folds; 0 skips it.")
    prune: Literal["1se", "min", "none"] | None = Field(
        None, description="CART: which subtree to keep. Default: 1se, or none without cross-validation."
    )
    max_leaves: int | None = Field(None, ge=1, description="Cap on the leaves of each tree.")
    first_split: str | None = Field(None, description="The predictor on which every root must split, if it can.")
    cuts: dict[str, Annotated[tuple[float | str, ...], BeforeValidator(comma_list)]] = Field(
        {}, description="The only cut points allowed for a predictor, such as age=60,70; 60 starts the upper band."
    )
    alpha_merge: float = Field(0.05, gt=0, le=1, description="CHAID: merge two groups if their p is above this.")
    alpha_split: float = Field(0.05, gt=0, le=1, description="CHAID: split if the adjusted p is at most this.")

    @property
    def family(self) -> str:
        return _family(self.algorithm)

    @property
    def depth(self) -> int:
        if self.max_depth is not None:
            return self.max_depth
        return limits.MAX_DEPTH if "max_depth" in self.model_fields_set else _GROWTH_DEFAULTS[self.family][0]

    @property
    def split_rows(self) -> int:
        return self.min_samples_split or _GROWTH_DEFAULTS[self.family][1]

    @property
    def leaf_rows(self) -> int:
        return self.min_samples_leaf or _GROWTH_DEFAULTS[self.family][2]

    @model_validator(mode="after")
    def _check_growth(self) -> Self:
        if self.cv == 1:
            raise ValueError("cv=1 leaves no rows to train on. Use 2 or more folds, or 0 to skip cross-validation")
        if self.cv == 0 and self.prune in ("1se", "min"):
            raise ValueError(f"prune={self.prune!r} needs cross-validation. Set cv to 2 or more, or use prune='none'")
        given = {
            name for name, value in self.given().items() if value is not None and (name, value) != ("prune", "none")
        }
        if unused := [name for name in unused_by(self.algorithm) if name in given]:
            raise ValueError(f"The algorithm {self.algorithm} does not use the option {unused[0]!r}. Leave it out")
        return self


class FitOptions(GrowthOptions):
    """What to fit."""

    target: str = Field(description="The column to predict.")
    features: Names | None = Field(None, description="Predictors, in tie-break order. Default: every usable column.")
    exclude: Names = Field((), description="Columns to leave out of the predictors.")
    categorical: Names = Field((), description="Numeric columns to treat as codes.")
    log: bool = Field(False, description="Fit the natural logarithm of the target.")
    by: str | None = Field(None, description="Grow one tree for each value of this column.")
    where: str | None = Field(None, description="A SQL condition that selects the rows.")
    key: Names | None = Field(None, description="Hashed to assign folds. Default: the primary key.")
    fold: str | None = Field(None, description="A column of ready folds.")
    weight: str | None = Field(None, description="A column of case weights.")
    task: Task | None = Field(None, description="Default: regression for a numeric target, else classification.")
    criterion: Literal["squared_error", "gini", "entropy", "twoing"] | None = Field(
        None, description="CART's impurity. Default: squared_error or gini."
    )
    priors: Annotated[Literal["equal"] | dict[str, NonNegative] | None, BeforeValidator(_by_label)] = Field(
        None, description="Class priors: equal, or a probability for each class. Default: as in the data."
    )
    costs: Annotated[dict[str, dict[str, NonNegative]] | None, BeforeValidator(_by_label)] = Field(
        None, description="Misclassification costs as {true: {predicted: cost}}. Default: 1 for each error."
    )
    min_gain: float | None = Field(
        None, ge=0, description="ID3: drop predictors whose gain at the root is below this many bits."
    )

    @property
    def pruning(self) -> str:
        return self.prune or ("1se" if self.family == "cart" and self.cv else "none")

    @property
    def stated_task(self) -> Task | None:
        """The task as far as the options settle it, before the target's type is known."""
        if self.task:
            return self.task
        if self.log or self.criterion == "squared_error":
            return "regression"
        wants_classes = self.family == "id3" or self.criterion or self.priors or self.costs
        return "classification" if wants_classes or self.target in self.categorical else None

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        if self.stated_task == "classification" and (self.log or self.criterion == "squared_error"):
            raise ValueError("log and squared_error need a numeric target. Leave them out to predict a class")
        if self.stated_task == "regression":
            if self.family == "id3":
                raise ValueError("ID3 predicts classes only. Use cart or chaid for a numeric target")
            if self.priors or self.costs or self.criterion not in (None, "squared_error"):
                raise ValueError("priors, costs, gini, entropy and twoing apply to classes only. Leave them out")
        return self
