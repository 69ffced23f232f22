import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from benchmarks.history import bytes_read, fill, questions
from groundglass.errors import DatabaseDown, SetupError
from groundglass.records import accounts
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.tables import Table
from tests.deployment import PASSWORD, staffed
from tests.support import BIN


def test_the_migrations_make_the_tables(database_url):
    with Database(database_url).begin() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Table.metadata) == []


def test_replicas_that_start_together_migrate_once(database_url, monkeypatch):
    monkeypatch.setenv("GROUNDGLASS_DATABASE_URL", database_url)

    def add(name):
        return subprocess.run([BIN / "groundglass", "users", "add", name], input=PASSWORD, text=True).returncode

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(add, "abc")) == [0] * 3
        assert len(set(pool.map(Database(database_url).secret, ["cookies"] * 6))) == 1
    assert len(accounts.everyone(Database(database_url))) == 3


def test_lists_and_accuracy_read_no_stored_result(sqlite_url):
    database = staffed(sqlite_url)
    fill(database, 1, count=100, result_bytes=240_000)
    for name, work in questions(database, Actor("first", 1)).items():
        work()
        assert bytes_read(database, work) < 240_000, name


def test_a_full_sqlite_says_so(sqlite_url):
    database = staffed(sqlite_url)
    with pytest.raises(DatabaseDown, match="disk is full"), database.begin() as session:
        session.execute(text("PRAGMA max_page_count = 1"))
        session.execute(text("INSERT INTO secrets VALUES ('large', zeroblob(100000))"))


def test_no_two_sites_share_a_secret(tmp_path):
    assert len({Database(f"sqlite:///{tmp_path}/{name}").secret("cookies") for name in "ab"}) == 2


def test_a_newer_database_is_left_alone(database_url):
    with staffed(database_url).begin() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '999'"))
    with pytest.raises(SetupError, match="newer Groundglass"):
        accounts.everyone(Database(database_url))


@pytest.mark.parametrize("url", ["records.db", "sqlite://", "mysql://localhost/x", "sqlite:////dev/null/x"])
def test_a_wrong_url_names_the_setting(url):
    with pytest.raises(SetupError, match="GROUNDGLASS_DATABASE_URL"):
        Database(url)


def test_a_backup_restores(postgres):
    before, after = postgres.new_database(), postgres.new_database()
    secret = staffed(before).secret("cookies")
    postgres.run("pg_dump", "--format=custom", "--file=backup", before)
    postgres.run("pg_restore", "--clean", "--if-exists", f"--dbname={after}", "backup")
    assert (len(accounts.everyone(Database(after))), Database(after).secret("cookies")) == (3, secret)
