"""The options of a payment study and of an audit."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from medtree_sql.cleaning.rules import CleaningOptions
from medtree_sql.config import FitOptions, GrowthOptions, Language, Names, Options
from medtree_sql.tree.study import FEWEST_IN_A_CELL, FEWEST_IN_A_SUM, LimitRule, StandardRule

_DEFAULT_K = {"iqr": 1.5, "sd": 2.0, "lognormal": 2.0, "percentile": 95.0, "multiple": 2.0}
_FEWEST_IN_A_LEAF = 30
_Texts = Annotated[tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class PrivacyOptions(Options):
    show_small: bool = Field(False, description="Show cells of 1 to 10 cases, and money summed over 1 or 2.")

    @property
    def fewest_in_a_sum(self) -> int:
        return 0 if self.show_small else FEWEST_IN_A_SUM

    @property
    def fewest_in_a_cell(self) -> int:
        return 0 if self.show_small else FEWEST_IN_A_CELL


class StudyOptions(CleaningOptions):
    features: Names | None = Field(None, description="What a tariff may depend on: a list of columns, or all.")
    exclude: Names = Field((), description="Columns to leave out of all.")
    categorical: Names = Field((), description="Numeric columns to treat as codes.")
    key: Names | None = Field(None, description="The claim's identifier; repeats are reported. Default: primary key.")
    fold: str | None = Field(None, description="A column of ready cross-validation folds.")
    where: str | None = Field(None, description="A SQL condition that selects the period or the hospitals.")
    screen: bool | None = Field(None, description="Keep the predictors that matter, and refit. Default: on under all.")
    min_importance: float = Field(1, ge=0, le=100, description="Screening keeps this percent of the top importance.")
    factors: Names = Field((), description="More columns to break payment down by, besides the predictors.")
    standard: StandardRule = Field("mean", description="A group's standard.")
    limit_rule: LimitRule = Field(
        "iqr",
        description="The limit: P75 + k IQR; mean + k SD; the same in logs; the kth percentile; or k times the mean.",
    )
    limit_k: float | None = Field(None, ge=0, le=100, description="The rule's k. Default: 1.5, 2, 2, 95, 2.")
    min_cases: int = Field(20, ge=1, description="A disease with fewer cases gets no limit.")
    merge: _Texts = Field((), description="Sibling groups to merge, such as 4+5, or DISEASE:4+5.")
    labels: Path | None = Field(None, description="A file of display names, with the columns column, code and label.")
    column_labels: dict[str, str] = Field({}, description="Display names of columns.")
    value_labels: dict[str, dict[str, str]] = Field(
        {}, description="Display names of codes, as {column: {code: name}}."
    )
    lang: Language = Field("en", description="The language of the report, the workbook and the rules.")


# The order of the bases puts the study's own options first in --help.
class StandardsOptions(GrowthOptions, PrivacyOptions, StudyOptions):
    min_samples_leaf: int | None = Field(None, ge=1, description="Cases a group needs. Default: 30, CHAID 50.")

    @property
    def k(self) -> float:
        return _DEFAULT_K[self.limit_rule] if self.limit_k is None else self.limit_k

    @property
    def all_features(self) -> bool:
        return self.features == ("all",)

    def fit_options(self, **changes: Any) -> FitOptions:
        shared = {name: value for name, value in self.given().items() if name in FitOptions.model_fields}
        leaf = self.min_samples_leaf or max(self.leaf_rows, _FEWEST_IN_A_LEAF)
        features = None if self.all_features else self.features or None
        own = {"target": self.payment, "log": True, "min_samples_leaf": leaf, "features": features}
        return FitOptions.build(shared | own | changes)

    @model_validator(mode="after")
    def _check_study(self) -> Self:
        if self.family == "id3":
            raise ValueError("ID3 predicts classes, not payments. Use cart, chaid or exhaustive-chaid")
        if self.limit_rule == "percentile" and not 50 <= self.k < 100:
            raise ValueError("A percentile limit needs a limit_k from 50 to under 100, such as 95")
        if self.limit_rule == "multiple" and self.k < 1:
            raise ValueError("A limit below the mean would flag most claims. Give a limit_k of 1 or more")
        if not self.stay and ("min_stay" in self.model_fields_set or self.keep_missing_stay):
            raise ValueError("The rules on stays need the stay column. Name it with the option stay")
        return self


class AuditOptions(PrivacyOptions):
    group_by: Names = Field((), description="Columns to compare by, such as hospital, or hospital,department.")
    where: str | None = Field(None, description="A SQL condition that selects the period.")
    lang: Language | None = Field(None, description="The language of the headings and notes. Default: the study's.")
