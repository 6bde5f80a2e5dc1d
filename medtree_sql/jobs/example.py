"""A commented job file to start from."""

import json
from collections.abc import Mapping
from typing import Any

_JOB = """\
# A job for `medtree run` (do it once) and `medtree schedule` (have it done regularly).
# Paths are relative to this file. Leave a section out to skip its step.

# The model's name in the registry, which is also the name of its view.
name = {name}
# A DuckDB or SQLite file, or a URL such as "postgresql://owner@server/insurance".
db = {db}
table = {table}

# [source]
# password_env = "CLAIMS_PASSWORD"   # keep the password out of this file

# Refit with the options of `medtree standards`, or under [fit] with those of `medtree fit`.
# The result is stored as a draft.
[standards]
{standards}

# Measure the draft and the live version on claims that the refit left out.
[evaluate]
where = {recent}

# Compare recent claims with those behind the live version. Past a bound, the exit status is 3.
[drift]
where = {recent}
max_group_shift = 0.25       # share of claims that would have to change group to restore the fitted mix
max_over_limit = 0.15        # share of claims over their limit
max_unseen = 0.02            # share of claims with an unknown disease or code

# The draft goes live only if automatic is true and every gate passes.
[publish]
min_rows = 1000              # cases in the fit
min_riv = 0.2                # variance explained on the [evaluate] claims
# max_error_increase = 0.05  # against the live version; fair only if that was not fitted on these claims
max_money_change = 0.05      # in the total of the standards, on the same claims
automatic = false            # keep it last, so that a file cut short cannot publish on fewer gates

[report]
output = "reports/{{version}}.html"

# Add each claim that has no score yet to a table, with the version that priced it.
[score]
key = {key}
into = {into}

# Times are on this computer's clock.
[schedule]
score = "daily 02:00"        # or "hourly", or "every 15 minutes"
refit = "quarterly 1 03:00"  # or "weekly mon 03:00", "monthly 1 03:00", "yearly 01-15 03:00"
"""


def example_job(
    db: str, table: str, standards: Mapping[str, Any], *, key: str, recent: str, name: str = "payment_limits"
) -> str:
    """A job that refits with the options `standards`, and holds out the claims that meet the SQL condition `recent`."""
    options = {**standards, "where": f"NOT ({recent})"}
    values = {"name": name, "db": db, "table": table, "key": key, "recent": recent, "into": f"{name}_scored"}
    return _JOB.format(
        standards="\n".join(f"{option} = {_toml(value)}" for option, value in options.items()),
        **{field: _toml(value) for field, value in values.items()},
    )


def _toml(value: Any) -> str:
    """JSON's strings, numbers, booleans and lists are also TOML's."""
    return json.dumps(value, ensure_ascii=False)
