"""Flags made from the option schemas, so that Python and the command line spell each option alike."""

import json
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from medtree_sql.config import FitOptions, Options, SourceOptions
from medtree_sql.errors import MedtreeError
lazy from medtree_sql.payments.options import AuditOptions, StandardsOptions

output_path = click.Path(dir_okay=False, path_type=Path)
format_flag = click.option(
    "--format", "format_", type=click.Choice(["table", "json", "csv"]), default="table", help="How to print tables."
)
language_flag = click.option(
    "--lang", type=click.Choice(["en", "zh"]), default="en", help="The language of rules and notes."
)
model_language_flag = click.option(
    "--lang", type=click.Choice(["en", "zh"]), help="The language of the output. Default: that of the study, or en."
)
overwrite_flag = click.option("--overwrite", is_flag=True, help="Replace results that are already there.")

# Quoted text is the user's. A name of one word is an option only where a remedy ends with it, or sets it.
_OPTION_IN_TEXT = re.compile(
    r"""(?<=value for )'(?P<bad>\w+)'|(?<!\w)'[^'\n]*'|"[^"\n]*"|"""
    r"""(?<![\w./\\-])(?:(?P<set>[a-z_]+)=(?=[a-z])|(?P<long>[a-z]+(?:_[a-z]+)+)(?!\w|\.\w)"""
    r"""|(?:(?<=with )|(?<=use )|(?<=out of )|(?<=option ))(?P<short>`?[a-z]+`?)(?=\.(?:\s|$)))"""
)


def source_arguments[Command: Callable[..., Any]](command: Command) -> Command:
    return click.argument("source")(click.argument("table", required=False)(command))


def flags_of[Command: Callable[..., Any]](
    schema: type[Options], skip: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Add a flag for each option. Pass the values through `given`, so that defaults stay with the schema."""

    def decorate(command: Command) -> Command:
        for name, field in reversed(schema.model_fields.items()):
            if name not in skip:
                command = _flag(field.alias or name, field)(command)
        return command

    return decorate


password_flag = flags_of(SourceOptions, skip=SourceOptions.model_fields.keys() - {"password_env"})


def replacing_only(suffix: str) -> Callable[[click.Context, click.Parameter, Path | None], Path | None]:
    """An output may replace an earlier one of its kind, but a slip must not cost a table or a model."""

    def check(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix.lower() != suffix and path.exists():
            raise MedtreeError(f"{path} is already there, and is not a {suffix} file. Choose another name.")
        return path

    return check


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The flags that were typed."""
    typed = {name: value for name, value in values.items() if value is not None}
    return typed | ({"max_depth": None} if str(typed.get("max_depth", "")).lower() == "none" else {})


def as_flags(message: str) -> str:
    """A message from the Python interface, with its options spelt as they are typed here."""
    names = {name for each in (FitOptions, SourceOptions, StandardsOptions, AuditOptions) for name in each.model_fields}

    def spelt(found: re.Match[str]) -> str:
        name = found[found.lastgroup].strip("`") if found.lastgroup else ""
        return f"--{name.replace('_', '-')}" + " " * bool(found["set"]) if name in names else found[0]

    return _OPTION_IN_TEXT.sub(spelt, message)


def _flag[Command: Callable[..., Any]](name: str, field: FieldInfo) -> Callable[[Command], Command]:
    flag, kinds = "--" + name.replace("_", "-"), [field.annotation, *get_args(field.annotation)]
    text = field.description or ""
    if not field.is_required() and field.default and field.default is not True:
        default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
        default = f"{default:.3g}" if isinstance(default, float) else default
        text += f" Default: {default}."
    settings: dict[str, Any] = {"help": text, "required": field.is_required()}
    kinds = kinds[:1] if get_origin(field.annotation) is tuple else kinds
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    if bool in kinds:
        flag += f"/--no-{flag[2:]}" if field.default is not False else ""
        settings |= {"is_flag": True, "default": None}
    elif any(get_origin(kind) is dict for kind in kinds):
        settings |= {"multiple": True, "metavar": "NAME=VALUE|JSON", "callback": _mapping_reader(choices)}
    elif choices:
        settings |= {"type": click.Choice(choices, case_sensitive=False)}
    elif int in kinds or float in kinds:
        settings |= {"metavar": "N"}
    return click.option(flag, name, **settings)


def _mapping_reader(words: list[str]) -> Callable[[click.Context, click.Parameter, tuple[str, ...]], Any]:
    def read(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> Any:
        if not values or values[0] in words:
            return values[0] if values else None
        mapping: dict[str, Any] = {}
        for value in values:
            try:
                mapping |= json.loads(value) if value.lstrip().startswith("{") else _pairs(value)
            except ValueError:
                raise click.BadParameter(f"{value!r} is neither NAME=VALUE nor a JSON object.") from None
        return mapping

    return read


def _pairs(text: str) -> dict[str, str]:
    """`a=1,b=2` is two pairs, and `age=60,70` is one."""
    parts = text.split(",")
    pairs = (part.split("=", 1) for part in (parts if all("=" in part for part in parts) else [text]))
    return {name.strip(): value for name, value in pairs}
