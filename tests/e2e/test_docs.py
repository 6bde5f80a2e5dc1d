"""The docs' commands run, their links lead somewhere, and the command reference is current."""

import os
import re
import shlex
from pathlib import Path

import click
import pytest

from medtree_sql import limits
from medtree_sql.cli import COMMANDS, main
from tests.support import medtree

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


@pytest.mark.parametrize(
    "page",
    [
        "tutorial.md",
        *(
            pytest.param(page, marks=pytest.mark.slow)
            for page in ("quickstart.zh.md", "guides/classes.md", "guides/standards.md", "guides/audit.md")
        ),
    ],
)
def test_a_pages_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    assert len(blocks) >= 3
    for language, text in blocks:
        if language == "python":
            exec(text, {})
            continue
        for words in map(shlex.split, text.replace("\\\n", " ").splitlines()):
            medtree(*words[1:])
            assert "-o" not in words or Path(words[words.index("-o") + 1]).exists()


def test_links_lead_to_files_and_headings():
    for page in [ROOT / "README.md", *DOCS.rglob("*.md")]:
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if heading:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert heading in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings]


def command_reference():
    """A flag that means the same in several commands is listed under the first."""
    lines = ["# Commands", "", "Lists are comma-separated. The exit status is 0, 1 for a failure, or 2 for bad usage."]
    lines += ["[`run`](jobs.md) also gives 3 if the job needs attention, and 4 if another run holds the lock."]
    lines += ["MODEL is a file, or with `--db` a registered `NAME` or `NAME@3`. This page is made from `--help`."]
    seen = {}
    for name in sorted(COMMANDS, key=lambda name: name != "fit"):
        command = main.get_command(None, name)
        context = click.Context(command)
        usage = " ".join(command.collect_usage_pieces(context)[1:])
        lines += ["", f"## {name}", "", f"`medtree {name} {usage}`".replace(" `", "`") + f": {COMMANDS[name][1]}", ""]
        records = [
            record
            for option in command.params
            if isinstance(option, click.Option) and (record := option.get_help_record(context))
        ]
        if own := [record for record in records if seen.setdefault(record, name) == name]:
            lines += ["| Flag | Meaning |", "|---|---|"]
            lines += ["| `{}` | {} |".format(*(text.replace("|", r"\|") for text in record)) for record in own] + [""]
        for first in dict.fromkeys(seen[record] for record in records if record not in own):
            flags = [f"`{record[0].split()[record[0][1] != '-']}`" for record in records if seen[record] == first]
            lines += [f"As for `{first}`: {', '.join(flags)}.", ""]
    return re.sub("\n{3,}", "\n\n", "\n".join(lines))


def test_the_command_reference_is_current():
    page = DOCS / "reference" / "commands.md"
    if os.environ.get("MEDTREE_REWRITE_DOCS"):
        page.write_text(command_reference(), encoding="utf-8")
    assert page.read_text(encoding="utf-8") == command_reference(), "run this test with MEDTREE_REWRITE_DOCS=1"


def test_the_limits_page_has_the_limits():
    page = (DOCS / "reference" / "limits.md").read_text(encoding="utf-8")
    for name in ("PREDICTORS", "LEVELS", "CLASSES", "GROUPS", "DEPTH", "FOLDS", "SURROGATES", "FILE_COLUMNS"):
        assert f"| {getattr(limits, f'MAX_{name}'):,}" in page
