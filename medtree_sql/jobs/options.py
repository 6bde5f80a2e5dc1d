"""The sections of a job file that no command shares."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, StrictBool, model_validator

from medtree_sql.config import Language, Names, Options
from medtree_sql.jobs.timing import Timing
from medtree_sql.registry.options import RegistryOptions

Text = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1, strict=True, description="Give a share from 0 to 1, such as 0.05.")]


def _timing(value: Any) -> Timing:
    return Timing.parse(value if isinstance(value, str) else "")


class JobOptions(Options):
    """The keys before the first section."""

    name: Text = Field(description="The name of the model and of its view.")
    db: Text = Field(description="A database URL, or a DuckDB or SQLite file.")
    table: Text = Field(description="The claims that the view scores.")
    registry: str | None = RegistryOptions.model_fields["registry"]  # type: ignore[assignment]
    wait: int = RegistryOptions.model_fields["wait"]  # type: ignore[assignment]


class Rows(Options):
    """[evaluate]"""

    table: Text | None = Field(None, description="Default: the job's table.")
    where: Text | None = Field(None, description="A SQL condition that selects the rows.")


class DriftOptions(Rows):
    """[drift]"""

    max_group_shift: Share | None = None
    max_over_limit: Share | None = None
    max_unseen: Share | None = None


class PublishOptions(Options):
    """[publish]"""

    automatic: StrictBool = False
    min_rows: int | None = Field(None, ge=1, strict=True)
    min_riv: Share | None = None
    min_accuracy: Share | None = None
    max_error_increase: Share | None = None
    max_money_change: Share | None = None
    max_changed_group: Share | None = None

    @property
    def gates(self) -> dict[str, float]:
        return self.model_dump(exclude={"automatic"}, exclude_none=True)

    @model_validator(mode="after")
    def _check_gates(self) -> Self:
        if self.automatic and not self.gates:
            raise ValueError("automatic = true needs at least one gate, such as min_rows or max_money_change")
        return self


class ReportOptions(Options):
    """[report]"""

    output: Path = Field(description="An .html file. {version} and {date} in its name are filled in.")
    lang: Language | None = None

    @model_validator(mode="after")
    def _check_suffix(self) -> Self:
        if self.output.suffix.lower() != ".html":
            raise ValueError("The output is replaced at each run, so its name must end in .html")
        return self


class ScoreOptions(Options):
    """[score]"""

    key: Names | None = Field(None, description="The columns that identify a claim. Default: the primary key.")
    into: Text | None = Field(None, description="The scored table. Default: the name, followed by _scored.")


class ScheduleOptions(Options):
    """[schedule]"""

    score: Annotated[Timing, PlainValidator(_timing)] | None = None
    refit: Annotated[Timing, PlainValidator(_timing)] | None = None
    in_database: StrictBool = Field(True, description="Score with the database's own scheduler, if it has one.")
    cron_database: Text | None = Field(None, description="The database that holds pg_cron, if not the job's.")

    @model_validator(mode="after")
    def _check_timings(self) -> Self:
        if self.score and not self.score.at_least_daily:
            raise ValueError('Scoring runs at least daily. Write score = "daily 02:00", for example')
        return self
