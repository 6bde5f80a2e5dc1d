"""The command that shows the product on synthetic data."""

from pathlib import Path

import click

from medtree_sql.cli.flags import language_flag, overwrite_flag
from medtree_sql.config import Language
lazy from medtree_sql import demonstration
lazy from medtree_sql.cli.payments import print_study
lazy from medtree_sql.cli.printing import progress_bar, say

_CLOSING = {
    "en": "All of this data is synthetic. {db} has the tables claims, dental and dental_test, and the view "
    "claims_scored.\nOpen {page}, then try any of these:",
    "zh": "以上全部是合成数据。{db} 中有 claims、dental、dental_test 三张表和视图 claims_scored。\n"
    "请打开 {page}，再任选以下命令试用：",
}


@click.command()
@click.argument("folder", metavar="[DIR]", default="medtree-demo", type=click.Path(file_okay=False, path_type=Path))
@language_flag
@overwrite_flag
def demo(folder: Path, lang: Language, overwrite: bool) -> None:
    """Make a synthetic warehouse in DIR (default: medtree-demo), and run the payment study on it.

    A finished demo is shown again as it is. --overwrite makes it afresh.
    """
    with progress_bar() as progress:
        model = demonstration.demo(folder, lang=lang, overwrite=overwrite, progress=progress)
    print_study(model.forest)
    names = ("warehouse.duckdb", "results/model.json", "results/report.html", "job.toml", "dental.json")
    db, saved, page, job, dental = (_typed(folder / name) for name in names)
    say(
        f"\n{_CLOSING[lang].format(db=db, page=page)}\n\n"
        f"  medtree audit {saved} {db} claims --group-by hospital\n"
        f"  medtree fit {db} dental --target disease --algorithm id3 -o {dental}\n"
        f"  medtree evaluate {dental} {db} dental_test\n"
        f"  medtree publish {saved} --db {db} --table claims --name payment_limits\n"
        f"  medtree run {job}"
    )


def _typed(path: Path) -> str:
    return f'"{path}"' if " " in str(path) else str(path)
