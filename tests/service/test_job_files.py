"""Whatever a job file holds, reading it gives a job or a clear refusal."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medtree_sql import limits
from medtree_sql.errors import UsageError
from medtree_sql.jobs.example import example_job
from medtree_sql.jobs.job_file import SECTIONS, read_job
from tests.service.funds import HOSTILE, STUDY
from tests.support import medtree

EXAMPLE = example_job("claims.duckdb", "claims", STUDY, key="id", recent="id > 400").replace(
    "automatic = false", "automatic = true"
)
HEAD = 'name = "limits"\ndb = "claims.duckdb"\ntable = "claims"\n'
FIT = '[fit]\ntarget = "payment"\n'


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("jobs") / "job.toml"

    def write_and_read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_job(path)

    return write_and_read


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "'name' is required"),
        (HEAD, "no step"),
        (HEAD + "[scroe]", "Did you mean 'score'"),
        (HEAD + 'tabel = "x"\n[score]', "Did you mean 'table'"),
        (HEAD + "[score]\nkeys = 'id'", r"In \[score\].*Did you mean 'key'"),
        (HEAD + FIT + "max_dept = 3", "Did you mean 'max_depth'"),
        (HEAD + FIT + "[publish]\nmin_row = 5", "Did you mean 'min_rows'"),
        (HEAD + FIT + "[publish]\nautomatic = true", "at least one gate"),
        (HEAD + FIT + '[publish]\nautomatic = "no"\nmin_rows = 1', "automatic"),
        (HEAD + FIT + "[publish]\nmax_money_change = 5", "less than or equal to 1"),
        (HEAD + FIT + "[publish]\nmin_riv = nan", "min_riv"),
        (HEAD + FIT + "[publish]\nmin_riv = 0.2", "Add that section"),
        (HEAD + FIT + "[evaluate]\nwhere = 'id > 4'\n[publish]\nmin_riv = 0.2", "the refit has seen"),
        (HEAD + FIT + "[standards]", "either"),
        (HEAD + "score = true", "is a section"),
        (HEAD + "[report]\noutput = 'claims.duckdb'", "end in .html"),
        (HEAD + "[score]\n[schedule]\nscore = 'nightly'", "daily 02:00"),
        (HEAD + "[score]\n[schedule]\nrefit = 'monthly 31 02:00'", "1 to 28"),
        (HEAD + '[report]\noutput = "a\\u0000.html"', "NUL"),
        ('db = "C:\\data\\claims.duckdb"', "single quotes"),
        ('name = "限额"'.encode("gbk"), "UTF-8"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("a" + ".a" * 100_000 + " = 1", "dots"),
        ("'='" + ".a" * 100_000 + " = 1", "dots"),
        ("a = " + "9" * 5000, "not valid TOML"),
        ("#" * (limits.MAX_JOB_BYTES + 1), "too large"),
    ],
    ids=lambda value: ascii(value[-30:]),
)
def test_faults_are_named(read, text, words):
    with pytest.raises(UsageError, match=words):
        read(text)


def test_a_bad_job_exits_with_2_and_shows_no_password(tmp_path):
    job = tmp_path / "job.toml"
    medtree("run", job, status=2)
    for rest in ('"\ntable = 5', "\n", '"\ntable = "t"\n[source]\npassword = "hunter2"'):
        job.write_text('name = "n"\ndb = "postgresql://me:hunter2@127.0.0.1/db' + rest, encoding="utf-8")
        assert "hunter2" not in medtree("run", job, status=2).output


def test_notepad_files_and_relative_paths(read):
    job = read(b"\xef\xbb\xbf" + EXAMPLE.replace("\n", "\r\n").encode())
    assert job.db.source == str(job.path.with_name("claims.duckdb"))
    assert job.report.output.parent == job.path.with_name("reports")
    assert read(HEAD.replace("claims.duckdb", "sqlite:///a.db") + "[score]").db.source.endswith(
        str(job.path.parent / "a.db")
    )


def test_a_file_cut_short_never_publishes_on_fewer_gates(read):
    whole = read(EXAMPLE).publish
    for length in range(len(EXAMPLE)):
        with suppress(UsageError):
            cut = read(EXAMPLE[:length]).publish
            assert cut == whole or not cut.automatic, EXAMPLE[:length]


@pytest.mark.parametrize("text", HOSTILE)
def test_the_example_keeps_text_as_text(read, text):
    job = read(example_job("a.duckdb", text, STUDY | {"payment": text}, key="id", recent=text))
    assert (job.table, job.refit.payment, job.evaluate.where) == (text, text, text)


@settings(max_examples=300)
@given(
    st.integers(0, len(EXAMPLE)), st.integers(0, 30), st.binary(max_size=6) | st.text("[]=\"'.{},\n\\0-", max_size=4)
)
def test_edited_bytes_never_crash_the_reader(read, at, removed, inserted):
    content = EXAMPLE.encode()
    with suppress(UsageError):
        job = read(
            content[:at] + (inserted if isinstance(inserted, bytes) else inserted.encode()) + content[at + removed :]
        )
        assert job.name and job.table


VALUES = st.sampled_from(
    [
        "true",
        "-1",
        "0",
        "1e999",
        "nan",
        "9" * 30,
        "[]",
        "[[1]]",
        "{}",
        "{a = {b = 1}}",
        "2024-01-01",
        "02:00:00",
        "'~x'",
    ]
) | st.text(max_size=8).map(lambda text: json.dumps(text, ensure_ascii=False))
KEYS = st.sampled_from(
    "table where key into output labels cuts features max_depth min_rows automatic score refit log_sql costs".split()  # noqa: SIM905
)


@settings(max_examples=500)
@given(st.data(), VALUES)
def test_values_of_any_type_never_crash_the_reader(read, data, value):
    lines = EXAMPLE.splitlines()
    at = data.draw(st.sampled_from([at for at, line in enumerate(lines) if line[:1].isalpha()]))
    key = data.draw(st.just(lines[at].split()[0]) | KEYS | st.sampled_from(SECTIONS))
    with suppress(UsageError):
        job = read("\n".join([*lines[:at], f"{key} = {value}", *lines[at + 1 :]]))
        assert job.name and job.scored_table
