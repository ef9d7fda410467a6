import json
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from helpers import QUICK_FLAGS, sample, write_jsonl

import mhan
from mhan.config.loading import load_config
from mhan.io import databases
from mhan.io.outputs import database
from mhan.io.store.database import Store
from mhan.system.database_urls import with_password, without_passwords

QUERY = "SELECT id, lang, title, text, labels FROM articles WHERE text LIKE '%' AND title != ':none'"
ROWS = [row | {"id": number} for number, row in enumerate(sample("en"))]


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def news(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "news.db")) as connection, connection:
        connection.execute("CREATE TABLE articles (id INTEGER PRIMARY KEY, lang, title, text, labels)")
        rows = [row | {"labels": json.dumps(row["labels"])} for row in ROWS]
        connection.executemany("INSERT INTO articles VALUES (:id, :lang, :title, :text, :labels)", rows)
    return path


@pytest.fixture
def tag(run_cli, model_folder, news):
    def predict(table="tags", query=QUERY, out=f"sqlite:///{news}"):
        return run_cli("predict", model_folder, news, "--query", query, "--out", out, "--table", table)

    return predict


@pytest.mark.parametrize("command", ["predict", "evaluate"])
@pytest.mark.parametrize("start", ["", "sqlite:///", "sqlite+pysqlite:///"])
def test_a_query_reads_as_a_file_does(run_cli, model_folder, news, tmp_path, monkeypatch, command, start):
    if "+" not in start:
        monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    run = run_cli(command, model_folder, f"{start}{news}", "--query", QUERY)
    assert run[:2] == (0, run_cli(command, model_folder, write_jsonl(tmp_path / "news.jsonl", ROWS)).out)


def test_a_query_without_a_database_is_refused(run_cli, model_folder, news, tmp_path):
    file = write_jsonl(tmp_path / "news.jsonl", ROWS)
    for command in (["predict", model_folder], ["check"], ["train", "--out", tmp_path / "model"]):
        run = run_cli(*command, file, "--query", QUERY)
        assert (run.code, run.out) == (2, "") and "leave out --query" in run.err
    together = run_cli("predict", model_folder, file, news, "--query", QUERY)
    assert (together.code, len(together.out.splitlines())) == (0, 2 * len(ROWS))


def test_only_a_database_among_its_own_inputs_answers_a_query(run_cli, news, tmp_path):
    def is_refused(path, *flags):
        run = run_cli("check", path, *flags)
        assert run.code == (2 if "leave out --query" in run.err else 0), run.err
        return bool(run.code)

    file = write_jsonl(tmp_path / "news.jsonl", ROWS)
    Store(store := tmp_path / "desk.db")
    assert all(is_refused(path, "--query", QUERY) for path in (store, f"sqlite:///{store}", "-"))
    languages = {"en": {"train": str(news), "query": QUERY}, "de": {"train": str(file)}}
    (config := tmp_path / "config.yaml").write_text(json.dumps({"languages": languages}))
    assert not is_refused(config)
    languages["de"]["query"] = QUERY
    config.write_text(json.dumps({"languages": languages}))
    assert is_refused(config)


@pytest.mark.parametrize(
    "url", ["sqlite:///{}?timeout=5", "sqlite+pysqlite:///{}", "sqlite:///file:{}?uri=true"]
)
def test_reading_makes_no_sqlite_file(run_cli, model_folder, news, tmp_path, url):
    assert run_cli("predict", model_folder, url.format(news), "--query", QUERY).code == 0
    run = run_cli("predict", model_folder, url.format(tmp_path / "missing.db"), "--query", QUERY)
    assert run.code == 2 and "no such file" in run.err
    assert not (tmp_path / "missing.db").exists()


@pytest.mark.parametrize("start", ["", "sqlite+pysqlite:///"])
@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("", "choose its documents, as in --query"),
        ("articles", "must be a SELECT"),
        ("/* select */ DROP TABLE articles", "must be a SELECT"),
        ("SELECT text FROM stories", "no such table: stories"),
        ("SELECT text FROM articles; DROP TABLE articles", "one statement at a time"),
        ("WITH old AS (SELECT 1) DELETE FROM articles RETURNING text", "readonly"),
        ("SELECT text FROM articles WHERE id < 0", "the query gives no rows"),
    ],
)
def test_a_bad_query_is_refused_and_changes_nothing(run_cli, news, start, query, cause):
    before = news.read_bytes()
    run = run_cli("check", f"{start}{news}", "--query", query)
    assert (run.code, cause in run.err, news.read_bytes() == before) == (2, True, True), run.err


def test_predictions_go_to_a_table_that_a_second_run_fills_anew(tag, news, model):
    assert tag().code == 0
    stored = execute(news, "SELECT id, mhan_labels, mhan_scores, mhan_model, mhan_error FROM tags")
    assert [(row[0], json.loads(row[1]), json.loads(row[2]), *row[3:]) for row in stored] == [
        (number, each.labels, each.scores, model.id, None) for number, each in enumerate(model.predict(ROWS))
    ]
    execute(news, "CREATE INDEX by_id ON tags (id)")
    assert tag(query=QUERY + " LIMIT 2", out=news).code == 0
    assert execute(news, "SELECT id FROM tags INDEXED BY by_id") == [(0,), (1,)]
    assert tag(query="SELECT text, 0.5 AS 'a % of :it' FROM articles LIMIT 1").code == 0
    assert execute(news, 'SELECT "a % of :it" FROM tags') == [(0.5,)]


@pytest.mark.parametrize(
    ("change", "table", "cause"),
    [
        ("SELECT 1", "ARTICLES", "did not make"),
        ("CREATE VIEW latest AS SELECT * FROM tags", "latest", "did not make"),
        ("CREATE TABLE copied AS SELECT * FROM tags", "copied", "did not make"),
        ("ALTER TABLE tags RENAME TO kept", "kept", "did not make"),
        ("ALTER TABLE tags ADD COLUMN note", "tags", "altered since"),
        ("CREATE TABLE notes (id REFERENCES tags (id) ON DELETE CASCADE)", "tags", '"notes" refers to'),
    ],
)
def test_no_other_table_is_changed(tag, news, change, table, cause):
    tag()
    execute(news, change)
    before, run = news.read_bytes(), tag(table)
    assert (run.code, cause in run.err, news.read_bytes() == before) == (2, True, True), run.err


@pytest.mark.parametrize(
    ("table", "query"), [("tags", QUERY), ("tags", "SELECT text FROM articles"), ("new", QUERY)]
)
def test_an_interrupted_write_leaves_the_database_as_it_was(tag, news, monkeypatch, table, query):
    def stop_at_the_last_row(value, kind, stored=database._stored):
        if value == ROWS[-1]["text"]:
            raise KeyboardInterrupt
        return stored(value, kind)

    tag(query=QUERY + " LIMIT 2")
    before = news.read_bytes()
    monkeypatch.setattr(database, "_BATCH_ROWS", 5)
    monkeypatch.setattr(database, "_stored", stop_at_the_last_row)
    assert (tag(table, query).code, news.read_bytes() == before) == (130, True)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://ann:s3cret@db:5432/news", "postgresql://ann:***@db:5432/news"),
        ("mysql+pymysql://ann@corp:s3 c/r@e:t?@db/news", "mysql+pymysql://ann@corp:***@db/news"),
        ("postgresql://ann:s3cret/news", "postgresql://ann:***/news"),
        (
            "postgresql://db:5432/news?Password=s3cret&user=ann",
            "postgresql://db:5432/news?Password=***&user=ann",
        ),
        ("mssql+pyodbc:///?odbc_connect=UID=ann;PWD=s3cret", "mssql+pyodbc:///?odbc_connect=***"),
        ("postgresql://[::1]:5432/news", "postgresql://[::1]:5432/news"),
        ("sqlite:///C:/news.db", "sqlite:///C:/news.db"),
    ],
)
def test_a_url_is_shown_without_its_password(url, shown):
    assert (without_passwords(url), without_passwords(shown), with_password(shown)) == (shown, shown, url)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predict MODEL URL --query select", "the database says"),
        ("predict MODEL URL --out tagged/", "no shard"),
        ("predict MODEL - --out=URL --table tags", "the database says"),
        ("predict MODEL - --out URL", "--table NAME"),
        ("predict MODEL - --top-k 1 URL", "unrecognized"),
        ("predict URL -", "***"),
        ("review MODEL - --out URL", "--table NAME"),
        ("check URL", "--query"),
        ('check "URL"', "no such file"),
        ("check ann:s3cret@HOST/news", "no such file"),
        ("check host=HOST;password=s3cret", "no such file"),
        ("check https://ann:s3cret@HOST/news.csv?token=s3cret", "download it first"),
        ("check jdbc:URL --query select", "is no URL"),
        ("check oracle+oracledb://ann:s3cret@HOST/news --query select", 'the driver "oracledb"'),
        ("check postgres://ann:x@s3cret@HOST/news --query select", "write %40"),
    ],
)
def test_no_message_holds_a_password(run_cli, model_folder, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "oracledb", None)
    with socket.socket() as closed:  # It holds the port, and accepts no connection.
        closed.bind(("127.0.0.1", 0))
        arguments = arguments.replace("URL", "postgresql://ann:s3cret@HOST/news")
        arguments = arguments.replace("HOST", f"127.0.0.1:{closed.getsockname()[1]}")
        run = run_cli(*arguments.replace("MODEL", str(model_folder)).split())
    assert (run.code, cause in run.err, "s3cret" in run.err + run.out) == (2, True, False), run.err


def test_no_config_or_python_error_holds_a_password(model, tmp_path):
    url, config = "postgresql://ann:s3cret@db.invalid/news", tmp_path / "news.yaml"
    config.write_text(f"train: {url}")
    assert load_config(config).train == [url.replace("s3cret", "***")]
    for call, source in [
        (load_config, {"languages": {"de": url}}),
        (model.evaluate, url),
        (model.predict, Path(url)),
    ]:
        with pytest.raises(mhan.MhanError, match=r"ann:\*\*\*@"):
            call(source)


def test_no_model_holds_a_password(run_cli, news, tmp_path, monkeypatch):
    asked, parse = [], databases._parsed
    monkeypatch.setattr(
        databases, "_parsed", lambda url: asked.append(parse(url).password) or parse(f"sqlite:///{news}")
    )
    url, out = "postgresql://ann:s3cret@db.invalid/test", tmp_path / "model"
    run = run_cli("train", url, "--query", QUERY, "--out", out, *QUICK_FLAGS)
    assert (run.code, asked, "s3cret" in run.out + run.err) == (0, ["s3cret"], False)
    assert not any(b"s3cret" in path.read_bytes() for path in out.iterdir())
    assert set(mhan.load(out).label_sets["en"]) == {label for row in ROWS for label in row["labels"]}
