"""The command that shows the product on synthetic data."""

from pathlib import Path

import click

from medtree_sql.cli.flags import language_flag
from medtree_sql.cli.reporting import overwrite_flag
from medtree_sql.config import Language


@click.command()
@click.argument("folder", metavar="[DIR]", default="medtree-demo", type=click.Path(file_okay=False, path_type=Path))
@language_flag
@overwrite_flag
def demo(folder: Path, lang: Language, overwrite: bool) -> None:
    """Make a synthetic warehouse in DIR (default: medtree-demo), and run the payment study on it."""
    from medtree_sql import demonstration
    from medtree_sql.cli.payments import print_study
    from medtree_sql.cli.printing import progress_bar, say

    with progress_bar() as progress:
        model = demonstration.demo(folder, lang=lang, overwrite=overwrite, progress=progress)
    print_study(model.forest)
    names = ("warehouse.duckdb", "results/model.json", "results/report.html", "job.toml", "dental.json")
    db, saved, page, job, dental = (_typed(folder / name) for name in names)
    say(
        f"\nAll of this data is synthetic. {db} has the tables claims, dental and dental_test, and the view "
        f"claims_scored.\nOpen {page}, then try:\n\n"
        f"  medtree audit {saved} {db} claims --group-by hospital\n"
        f"  medtree fit {db} dental --target disease --algorithm id3 -o {dental}\n"
        f"  medtree evaluate {dental} {db} dental_test\n"
        f"  medtree run {job}\n"
        f"  medtree publish {saved} --db {db} --table claims --name payment_limits"
    )


def _typed(path: Path) -> str:
    return f'"{path}"' if " " in str(path) else str(path)
