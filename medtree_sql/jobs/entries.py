"""Entries that make cron, systemd or the Windows Task Scheduler call `medtree run`. They name only the job file."""

import re
import shlex
import shutil
import sys
import sysconfig
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from subprocess import list2cmdline
from xml.etree import ElementTree

from medtree_sql.errors import MedtreeError
from medtree_sql.jobs.timing import Timing

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905


def plain_name(name: str, scope: str) -> str:
    """A name that is safe in any file system, unit or scheduler, and differs for each name and scope."""
    readable = "_".join(re.findall("[A-Za-z0-9]+", name))[:30]
    return "_".join(filter(None, ["medtree", readable, sha256(ascii((scope, name)).encode()).hexdigest()[:8]]))


def run_command(job: Path, *flags: str) -> list[str]:
    """With full paths, since a scheduler has no virtual environment."""
    program = shutil.which("medtree", path=sysconfig.get_path("scripts"))
    command = [*([program] if program else [sys.executable, "-m", "medtree_sql"]), "run", str(job), *flags]
    if any(re.search(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]", word) for word in command):
        raise MedtreeError(f"No scheduler can take the control character in the path {str(job)!r}. Move the job.")
    return command


def entry_files(name: str, timing: Timing, command: list[str], log: Path) -> dict[str, str]:
    """The text of each file, by its name."""
    files = {
        f"{name}.cron": cron_entry(timing, command, log),
        f"{name}.service": systemd_service(name, command),
        f"{name}.timer": systemd_timer(name, timing),
    }
    # Windows would expand these, and has no escape for them.
    if not re.search(r"%.*%|\$\(Arg", " ".join(command)):
        files[f"{name}.xml"] = windows_task(name, timing, command)
    return files


def cron_entry(timing: Timing, command: list[str], log: Path) -> str:
    """cron reads % and backslashes before the shell does. Empty quotes part a backslash from what follows it."""
    line = f"{shlex.join(command)} >> {shlex.quote(str(log))}".replace("\\", "\\''").replace("%", "\\%")
    return (
        f"# {timing.words}. Add the next line with `crontab -e`. cron mails the status of a run that is not ok.\n"
        f'{timing.cron} {line} 2>&1 || echo "medtree run ended with status $?"\n'
    )


def systemd_service(name: str, command: list[str]) -> str:
    def quoted(word: str) -> str:
        return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'

    # Variables are expanded in the arguments, but not in the program's path.
    words = [quoted(command[0]), *(quoted(word).replace("$", "$$") for word in command[1:])]
    return (
        f"[Unit]\nDescription={name}\n\n[Service]\nType=oneshot\n"
        "# If the job has a password_env, set that variable in this file, readable by its owner alone.\n"
        f"EnvironmentFile=-%h/.config/medtree.env\nExecStart={' '.join(words)}\n"
    )


def systemd_timer(name: str, timing: Timing) -> str:
    return (
        f"[Unit]\nDescription={name}, {timing.words}\n\n[Timer]\nOnCalendar={timing.on_calendar}\nPersistent=true\n\n"
        "[Install]\nWantedBy=timers.target\n"
    )


def windows_task(name: str, timing: Timing, command: list[str]) -> str:
    """To be saved as UTF-16."""
    task = ElementTree.Element("Task", version="1.2", xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task")

    def add(parent: ElementTree.Element, path: str, text: object = None) -> ElementTree.Element:
        for tag in path.split("/"):
            parent = ElementTree.SubElement(parent, tag)
        parent.text = None if text is None else str(text)
        return parent

    add(task, "RegistrationInfo/Description", f"{name}, {timing.words}")
    trigger = add(task, "Triggers/TimeTrigger" if timing.every else "Triggers/CalendarTrigger")
    if timing.every:
        add(trigger, "Repetition/Interval", f"PT{timing.every}M")
    add(trigger, "StartBoundary", timing.next_after(datetime.now()).isoformat())
    if timing.day:
        monthly = add(trigger, "ScheduleByMonth")
        add(monthly, "DaysOfMonth/Day", timing.day)
        add(monthly, "Months").extend(ElementTree.Element(_MONTHS[month - 1]) for month in timing.months)
    elif timing.weekday is not None:
        weekly = add(trigger, "ScheduleByWeek")
        add(weekly, f"DaysOfWeek/{_DAYS[timing.weekday]}")
        add(weekly, "WeeksInterval", 1)
    elif not timing.every:
        add(trigger, "ScheduleByDay/DaysInterval", 1)
    settings = add(task, "Settings")
    add(settings, "MultipleInstancesPolicy", "IgnoreNew")
    add(settings, "DisallowStartIfOnBatteries", "false")
    add(settings, "StopIfGoingOnBatteries", "false")
    add(settings, "StartWhenAvailable", "true")
    action = add(task, "Actions/Exec")
    add(action, "Command", list2cmdline(command[:1]))
    add(action, "Arguments", list2cmdline(command[1:]))
    ElementTree.indent(task)
    return (
        '<?xml version="1.0" encoding="UTF-16"?>\n'
        "<!-- Entries of this form have never been run on Windows by medtree's tests. Run the task once by hand. -->\n"
        f"{ElementTree.tostring(task, encoding='unicode')}\n"
    )
