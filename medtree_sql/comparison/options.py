"""What to compare."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from medtree_sql import limits
from medtree_sql.config import Algorithm, FitOptions, Options, comma_list, unused_by
from medtree_sql.errors import UsageError

# A comparison draws its own samples and folds.
NOT_FOR_COMPARE = ("algorithm", "by", "fold")


class CompareOptions(Options):
    algorithms: Annotated[tuple[Algorithm, ...], BeforeValidator(comma_list)] = Field(
        min_length=1,
        description="Two or more of cart, id3, id3-improved, chaid, exhaustive-chaid; the first is the baseline.",
    )
    sizes: Annotated[tuple[Annotated[int, Field(ge=6)], ...] | None, BeforeValidator(comma_list)] = Field(
        None,
        min_length=1,
        description="Rows in a sample, test rows included. Default: 235, 335, ... 1135, scaled down to fit.",
    )
    runs: int = Field(50, ge=2, le=limits.MAX_RUNS, description="Samples of each size.")
    test_share: float = Field(1 / 3, ge=0.05, le=0.8, description="The share of each sample that is held out.")
    seed: int = Field(1, ge=0, lt=2**31, description="Another seed draws other samples.")

    def for_each_algorithm(self, values: dict[str, Any]) -> dict[str, FitOptions]:
        """Each algorithm gets the fit options that it uses. One that none of them uses is refused."""
        if refused := [name for name in NOT_FOR_COMPARE if values.get(name) is not None]:
            raise UsageError(
                f"compare does not use the option {refused[0]!r}. Leave it out, and select rows with where."
            )
        unused = [set(unused_by(algorithm)) for algorithm in self.algorithms]
        if refused := sorted(set.intersection(*unused) & values.keys()):
            raise UsageError(f"None of these algorithms uses the option {refused[0]!r}. Leave it out.")
        return {
            algorithm: FitOptions.build(
                {name: value for name, value in values.items() if name not in foreign}
                # Only CART needs folds within a sample, to prune by.
                | ({"algorithm": algorithm} if algorithm == "cart" else {"algorithm": algorithm, "cv": 0})
            )
            for algorithm, foreign in zip(self.algorithms, unused, strict=True)
        }
