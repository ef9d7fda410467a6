"""Against a real PostgreSQL, which the tests start on loopback. MHAN_TEST_POSTGRESQL names its bin folder."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from helpers import sample
from running import free_port

PROGRAMS = os.environ.get("MHAN_TEST_POSTGRESQL")
pytestmark = pytest.mark.skipif(not PROGRAMS, reason="set MHAN_TEST_POSTGRESQL to PostgreSQL's bin folder")
ROWS = sample("en")
# A child's own peak starts from its parent's, so a small process stands between.
PEAK_MEMORY = (
    "import resource, subprocess, sys; "
    "subprocess.run([sys.executable, '-m', 'mhan', *sys.argv[1:]], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"
)


@pytest.fixture(scope="module")
def url():
    user = "postgres" if os.getuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        (folder / "password").write_text("s3cret")

        def run(program, *arguments):
            subprocess.run(
                [Path(PROGRAMS, program), "-D", "data", *arguments], cwd=folder, user=user, check=True
            )

        run("initdb", "-U", "ann", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {(port := free_port())} -k {folder}", "start")
        yield f"postgresql://ann:s3cret@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop")


@pytest.fixture(scope="module")
def execute(url):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE TABLE sample (number serial, title text, text text, tags text[])")
        for row in ROWS:
            values = [row["title"], row["text"], row["labels"]]
            connection.execute("INSERT INTO sample VALUES (DEFAULT, %s, %s, %s)", values)
        yield connection.execute


def test_100_000_rows_go_in_and_out_in_bounded_memory(url, execute, model_folder):
    execute(
        "CREATE TABLE articles AS SELECT id, 'en' AS lang, title, repeat(text || ' ', 10) AS text, tags "
        f"FROM generate_series(1, 100000) id JOIN sample ON number = 1 + id % {len(ROWS)}"
    )
    peaks = []
    for count in (10_000, 100_000):
        arguments = ["--query", f"SELECT * FROM articles LIMIT {count}", "--out", url, "--table", "tagged"]
        command, start = (
            [sys.executable, "-c", PEAK_MEMORY, "predict", model_folder, url, *arguments],
            time.time(),
        )
        peaks.append(int(subprocess.check_output(command)))
        print(f"{count:,} rows: {time.time() - start:.0f} s, {peaks[-1]} MB")
        same = (
            "SELECT count(*) FROM tagged t JOIN articles a USING (id, text, tags) WHERE mhan_labels[1] > ''"
        )
        assert execute(same).fetchall() == execute("SELECT count(*) FROM tagged").fetchall() == [(count,)]
    assert peaks[1] < peaks[0] + 20


def test_columns_keep_their_types(url, execute, run_cli, model_folder, model):
    execute(
        "CREATE SCHEMA reports; CREATE TABLE typed AS SELECT gen_random_uuid() AS id, 'en' AS lang, "
        "ARRAY[title, text] AS text, tags, ARRAY[1::int8, NULL] AS numbers, now() AS changed, "
        "current_date AS day, "
        "4.10 AS price, 0.5::float8 AS \"% read\", true AS free, '\\xff'::bytea AS photo FROM sample"
    )
    arguments = [
        "predict",
        model_folder,
        url,
        "--query",
        "TABLE typed;",
        "--out",
        url,
        "--table",
        "reports.Tags",
    ]
    assert run_cli(*arguments).code == 0
    execute('CREATE VIEW latest AS TABLE reports."Tags"')
    assert run_cli(*arguments).code == 0
    stored, original = execute("TABLE latest").fetchall(), execute("TABLE typed").fetchall()
    assert [row[: len(original[0])] for row in stored] == original
    expected = model.predict([f"{row['title']}\n{row['text']}" for row in ROWS], lang="en")
    assert [row[-4:-2] for row in stored] == [(each.labels, each.scores) for each in expected]


@pytest.mark.parametrize("labels", ["tags", "tags || NULL::text", "to_jsonb(tags)", "tags::text"])
def test_an_array_holds_labels(url, execute, run_cli, model_folder, model, labels):
    query = f"SELECT 'en' AS lang, title, text, {labels} AS tags FROM sample WHERE text LIKE '%'"
    (result,) = json.loads(run_cli("evaluate", model_folder, url, "--query", query, "--json").out)["results"]
    assert result["accuracy"] == model.evaluate(ROWS)["results"][0]["accuracy"]


def test_refusals_change_nothing_and_hold_no_password(url, execute, run_cli, model_folder):
    execute("CREATE FUNCTION purge() RETURNS text AS 'DELETE FROM sample RETURNING text' LANGUAGE sql")
    for source, query, table, cause in [
        (url.replace("s3cret", "s3cret2"), "TABLE sample", "new", "password authentication failed"),
        (url, "TABLE sample", "sample", "did not make"),
        (url, "SELECT purge() AS text", "new", "read-only transaction"),
        (url, "TABLE sample; COMMIT; DROP TABLE sample", "new", "multiple commands"),
        (url, "SELECT text, 1 / (number - 50) FROM sample", "new", "division by zero"),
    ]:
        run = run_cli("predict", model_folder, source, "--query", query, "--out", url, "--table", table)
        assert (run.code, cause in run.err, "s3cret" in run.err) == (2, True, False), run.err
    assert execute("SELECT count(*), to_regclass('new') FROM sample").fetchall() == [(len(ROWS), None)]
