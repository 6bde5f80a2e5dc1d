"""When recurring work happens, in words that every scheduler can express."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_STEPS = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)  # those that divide an hour
_ALL_MONTHS = tuple(range(1, 13))
_CALENDAR = re.compile(
    rf"(?:daily|weekly (?P<weekday>{'|'.join(WEEKDAYS)})|(?P<period>monthly |quarterly |yearly (?P<month>\d\d?)-)"
    r"(?P<day>\d\d?)) (?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)",
    re.ASCII,
)
_FORMS = (
    '"every 15 minutes" (a divisor of 60), "hourly", "daily 02:00", "weekly mon 02:00", "monthly 1 02:00", '
    '"quarterly 1 02:00" or "yearly 01-15 02:00", with a day of the month from 1 to 28'
)


@dataclass(frozen=True)
class Timing:
    """Either `every` so many minutes from the full hour, or a time of day on some days."""

    words: str
    every: int | None = None
    hour: int = 0
    minute: int = 0
    weekday: int | None = None  # 0 is Monday
    day: int | None = None
    months: tuple[int, ...] = _ALL_MONTHS

    @classmethod
    def parse(cls, text: str) -> Timing:
        words = " ".join(text.lower().split())
        steps = {"hourly": 60, "every minute": 1} | {f"every {step} minutes": step for step in _STEPS}
        if words in steps:
            return cls(words, steps[words])
        found = _CALENDAR.fullmatch(words)
        if not found or not 1 <= int(found["day"] or 1) <= 28 or int(found["month"] or 1) not in _ALL_MONTHS:
            raise ValueError(f"Write {_FORMS}")
        months = (1, 4, 7, 10) if found["period"] == "quarterly " else _ALL_MONTHS
        return cls(
            words,
            hour=int(found["hour"]),
            minute=int(found["minute"]),
            weekday=WEEKDAYS.index(found["weekday"]) if found["weekday"] else None,
            day=int(found["day"]) if found["day"] else None,
            months=(int(found["month"]),) if found["month"] else months,
        )

    @property
    def at_least_daily(self) -> bool:
        return self.weekday is None and self.day is None

    @property
    def cron(self) -> str:
        if self.every:
            return {1: "*", 60: "0"}.get(self.every, f"*/{self.every}") + " * * * *"
        weekday = "*" if self.weekday is None else (self.weekday + 1) % 7
        return f"{self.minute} {self.hour} {self.day or '*'} {self._month_list} {weekday}"

    @property
    def on_calendar(self) -> str:
        """As systemd writes it."""
        if self.every:
            return "*-*-* *:00" + ("" if self.every == 60 else f"/{self.every}") + ":00"
        weekday = "" if self.weekday is None else f"{WEEKDAYS[self.weekday].title()} "
        return f"{weekday}*-{self._month_list}-{self.day or '*'} {self.hour:02}:{self.minute:02}:00"

    def next_after(self, now: datetime) -> datetime:
        if self.every:
            return now.replace(minute=0, second=0, microsecond=0) + timedelta(
                minutes=(now.minute // self.every + 1) * self.every
            )
        today = now.replace(hour=self.hour, minute=self.minute, second=0, microsecond=0)
        moments = (today + timedelta(days=days) for days in range(368))
        return next(
            moment
            for moment in moments
            if moment > now
            and moment.month in self.months
            and self.day in (None, moment.day)
            and self.weekday in (None, moment.weekday())
        )

    @property
    def _month_list(self) -> str:
        return "*" if self.months == _ALL_MONTHS else ",".join(map(str, self.months))
