"""A driver's error in words, with a remedy and without a password."""

import re
from urllib.parse import quote, quote_plus

from sqlalchemy import URL, Engine

from medtree_sql.errors import DatabaseError

ASK_FOR_THE_RIGHT = "Ask the administrator for that right."
_REMEDIES = {
    "password authentication|no password supplied|access denied for user .*using password": (
        "Check the user, and give the password with password_env."
    ),
    "connection refused|can't connect|resolve host|timeout expired|timed out|unavailable": (
        "Check the host and port, and that the server is running."
    ),
    "server closed the connection|terminating connection|lost connection|gone away|connection is (lost|closed)": (
        "The connection was lost. Check the server, and try again."
    ),
    "permission denied|command denied|access denied": ASK_FOR_THE_RIGHT,
    "database is locked|could not set lock|another process": "Close the program that has it locked, and try again.",
    "unknown database|database .* does not exist": "Check the database's name.",
    "no space left|file too large|quota exceeded|not enough space|disk is full|table .* is full": (
        "Free some disk space, and try again."
    ),
    "conflict with recovery": "The replica cancelled a long read. Try again, or use --copy, which reads only once.",
    "max_allowed_packet": "Ask for a larger max_allowed_packet, or use --copy.",
    "too high level of nesting|too many tables|too many WITH": "Lower max_depth, or use --copy.",
    "not a database|malformed": "The file is damaged. Restore it from a copy.",
}
_SECRET_KEY = re.compile("pass|pwd|secret|token|odbc_connect", re.IGNORECASE)


def explain(error: BaseException, engine: Engine) -> DatabaseError:
    """Raise the result `from None`: the driver's own error may hold the password."""
    cause = getattr(error, "orig", None) or error
    numbered = len(cause.args) == 2 and isinstance(cause.args[0], int)
    text = f"{cause.args[1]} (error {cause.args[0]})" if numbered else str(cause)
    return worded(text, describe(engine.url), _secrets(engine.url))


def worded(text: str, where: str, secrets: list[str]) -> DatabaseError:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        for spelling in (secret, quote(secret, safe=""), quote_plus(secret)):
            text = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])", "***", text)
    remedy = next((remedy for sign, remedy in _REMEDIES.items() if re.search(sign, text, re.IGNORECASE)), "")
    return DatabaseError(f"{where} answered: {text.strip()[:600]}\n{remedy}".strip())


def describe(url: URL) -> str:
    """With no user, password, folder or parameters."""
    if url.get_backend_name() in ("sqlite", "duckdb"):
        return re.split(r"[/\\]", url.database or ":memory:")[-1]
    return str(URL.create(url.get_backend_name(), host=url.host, port=url.port, database=url.database))


def _secrets(url: URL) -> list[str]:
    values = [value for key, values in url.normalized_query.items() if _SECRET_KEY.search(key) for value in values]
    return [str(url.password or ""), *values]
