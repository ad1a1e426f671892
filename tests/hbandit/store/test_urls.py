"""URLs as hosts hand them out and as people type them, against a cluster that wants TLS and a password."""

import asyncio
import shutil
import subprocess
from urllib.parse import quote

import certifi
import pytest
from pydantic import ValidationError
from sqlalchemy import text

from hbandit.refusals import DatabaseUnavailable
from hbandit.settings import ServiceSettings
from hbandit.store.database import Database
from tests.support import forks
from tests.support.postgres import RUN_AS, Cluster, free_port, run_on_postgres
from tests.support.server import HBANDIT, Server, environment

PASSWORD = "12/se?cr#e@t:+"
ENCODED = quote(PASSWORD, safe="")
WHERE = (
    "SELECT concat_ws(' ', current_database(), current_user, inet_server_port(), "
    "current_setting('work_mem'), ssl) FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
)


@pytest.fixture(scope="module")
def host(postgres_installed):
    with Cluster() as cluster:
        run_on_postgres(cluster.url(), f"ALTER ROLE hbandit PASSWORD '{PASSWORD}'")
        run_on_postgres(cluster.url(), "CREATE ROLE other LOGIN PASSWORD 'plain'")
        run_on_postgres(cluster.url(), "CREATE DATABASE other")
        cluster.stop()
        command = (
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt -subj /CN=test"
        )
        names = ["-addext", "subjectAltName=DNS:localhost"]
        subprocess.run(
            [*command.split(), *names], cwd=cluster.data, check=True, capture_output=True, **RUN_AS
        )
        (cluster.data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        cluster.settings["ssl"] = "on"
        cluster.start()
        yield cluster


def ask(url, statement="SELECT 1"):
    async def run():
        database = Database(ServiceSettings(database_url=url))
        try:
            async with database.write(guarded=False) as transaction:
                return (await transaction.execute(text(statement))).scalar()
        finally:
            await database.close()

    return asyncio.run(run())


def url_of(host, place="localhost:{port}/postgres", password=ENCODED):
    return f"postgres://hbandit:{password}@" + place.format(port=host.port, closed=free_port())


@pytest.mark.parametrize(
    "place",
    [
        "localhost:{port}/postgres?sslmode=require&channel_binding=prefer",
        "localhost:{port}/postgres?connect_timeout=10&gssencmode=disable&sslsni=1&client_encoding=utf8",
        "localhost:{port}/postgres?keepalives=1&keepalives_idle=30&keepalives_count=3&tcp_user_timeout=9",
        "localhost:{port}/postgres?pgbouncer=true&supa=base-pooler.x&",
        "localhost:{port}/postgres?ssl=true",
        "127.0.0.1:{closed},localhost:{port}/postgres?target_session_attrs=read-write",
        "[::1]:{closed},localhost:{port}/postgres?target_session_attrs=primary&load_balance_hosts=random",
        "/postgres?host=::1,localhost&port={closed},{port}",
        "localhost:{port}?dbname=postgres",
    ],
)
def test_it_connects(host, place):
    assert ask(url_of(host, place)) == 1


def test_an_encoded_password_and_the_settings_of_the_server(host):
    place = "localhost:{port}/postgres?fallback_application_name=me@shop&options=-c%20work_mem%3D7MB"
    statement = "SELECT current_setting('application_name') || current_setting('work_mem')"
    assert ask(url_of(host, place), statement) == "me@shop7MB"


def test_the_roots_of_the_system_check_the_certificate_and_the_name(host, monkeypatch, tmp_path):
    url = url_of(host, "localhost:{port}/postgres?sslrootcert=system")
    with pytest.raises(DatabaseUnavailable) as untrusted:
        ask(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(shutil.copy(host.data / "server.crt", tmp_path)))
    assert ask(url) == 1
    with pytest.raises(DatabaseUnavailable) as misnamed:
        ask(url.replace("localhost", "127.0.0.1"))
    assert "certificate verify failed" in untrusted.value.reason
    assert "mismatch" in misnamed.value.reason


SERVICES = """
[plain]
host=127.0.0.1
port={plain}
user=hbandit
dbname=template1
[checked]
host=127.0.0.1
port={tls}
user=other
password=plain
sslmode=verify-full
sslrootcert={root}
[strict]
sslmode=verify-full
[bound]
channel_binding=require
"""
PLAIN, TLS = "hbandit@127.0.0.1:{plain}/postgres", "other:plain@localhost:{tls}/postgres"


@pytest.mark.parametrize(
    ("place", "variables", "connects"),
    [
        (PLAIN, {}, True),
        (PLAIN + "?dbname=template1", {"PGOPTIONS": "-c work_mem=5MB"}, True),
        (PLAIN + "?sslrootcert={stranger}", {}, True),
        (PLAIN + "?sslmode=disable", {"PGSSLMODE": "require"}, True),
        (PLAIN + "?port={tls}&user=other&password=plain&host=localhost", {}, True),
        (PLAIN, {"PGCHANNELBINDING": "require"}, False),
        (PLAIN, {"PGREQUIRESSL": "1"}, False),
        (PLAIN, {"PGSSLMODE": "require"}, False),
        (PLAIN, {"PGGSSENCMODE": "require"}, False),
        (PLAIN, {"PGTARGETSESSIONATTRS": "standby"}, False),
        (PLAIN, {"PGHOSTADDR": "127.0.0.1", "PGSSLMODE": "require"}, False),
        (PLAIN, {"PGSERVICE": "strict"}, False),
        (PLAIN, {"PGSERVICE": "bound"}, False),
        (PLAIN, {"PGSERVICE": "absent"}, False),
        (PLAIN + "?requiressl=1", {}, False),
        (PLAIN + "?channel_binding=require", {}, False),
        (PLAIN + "?sslmode=requir", {}, False),
        (PLAIN + "?work_mem=5MB", {}, False),
        ("", {"PGSERVICE": "plain", "PGDATABASE": "postgres"}, True),
        ("/postgres?service=plain", {}, True),
        (
            "",
            {"PGHOST": "127.0.0.1", "PGPORT": "{plain}", "PGUSER": "hbandit", "PGDATABASE": "postgres"},
            True,
        ),
        ("localhost?service=checked", {}, True),
        ("?service=checked", {}, False),
        ("?service=checked&channel_binding=require", {}, False),
        ("other@localhost:{tls}", {"PGPASSFILE": "{passwords}", "PGPASSWORD": ""}, True),
        ("other@127.0.0.1:{tls}", {"PGPASSFILE": "{passwords}"}, False),
        (TLS + "?sslrootcert={root}", {}, True),
        (TLS + "?sslrootcert={stranger}", {}, False),
        (TLS + "?sslmode=require", {"PGSSLROOTCERT": "{stranger}"}, False),
        (TLS + "?sslmode=allow", {}, True),
        (TLS + "?sslmode=disable", {}, False),
        (TLS + "?sslmode=verify-ca", {}, False),
    ],
)
def test_a_url_means_what_it_means_to_psql(host, postgres, monkeypatch, tmp_path, place, variables, connects):
    names = {
        "plain": postgres.port,
        "tls": host.port,
        "root": host.data / "server.crt",
        "stranger": certifi.where(),
        "passwords": tmp_path / "passwords",
    }
    names["passwords"].touch(0o600)
    names["passwords"].write_text("localhost:*:*:other:plain\n")
    (tmp_path / ".pg_service.conf").write_text(SERVICES.format(**names))
    for name, value in {"HOME": str(tmp_path), **variables}.items():
        monkeypatch.setenv(name, value.format(**names))
    url = "postgresql://" + place.format(**names)
    psql = subprocess.run([host.binaries / "psql", "-XwAt", "-c", WHERE, url], capture_output=True, text=True)
    assert (psql.returncode == 0) == connects, psql.stderr
    if connects:
        assert ask(url, WHERE) == psql.stdout.strip()
    else:
        with pytest.raises((ValidationError, DatabaseUnavailable)):
            ask(url)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://u:secret@localhost:port/d", "HOST:PORT"),
        ("postgresql://u:secret@localhost:99999/d", "at most 65535"),
        ("postgresql://u:secret@localhost/d?sslmode", "NAME=VALUE"),
        ("postgresql://u:secret@localhost/d?gssencmode=require", "gssencmode=require is not supported"),
        ("postgresql://u:secret@localhost/d?connect_timeout=soon", "connect_timeout"),
        ("postgresql://u:secret@localhost/d?sslrootcert=system&sslmode=require", "verify-full"),
        ("postgresql://u:secret@/d?host=a,b,c&port=1,2", "2 port numbers to 3 hosts"),
        ("postgresql://u:secret@localhost/d?channel_binding=require", "replace it by sslmode=verify-full"),
        ("postgresql://u:secret@localhost/d?require_auth=md5", "require_auth=md5 is not supported"),
        ("postgresql://u@localhost/d?oauth_client_secret=x&sslcrldir=y", "sslcrldir=y is not supported"),
        ("postgresql://u:secret@localhost/d?search_path=x", "search_path is no parameter"),
        *(
            (f"postgresql://u:{password}@localhost/d", "%2F")
            for password in ("12/secret", "secret/x", "x@secret", "secret%", "x/y?secret=z", "secret%ff")
        ),
        ("sqlite:///a.db?mode=memory", "'mode=memory' is not supported"),
        ("sqlite:///absent.db?mode=rw", "does not exist"),
    ],
)
def test_a_url_that_cannot_work_is_refused_without_its_password(url, words):
    with pytest.raises(ValidationError, match=words) as raised:
        ServiceSettings(database_url=url)
    assert "secret" not in str(raised.value)


def refusal_at_the_start(url):
    done = forks.run([*HBANDIT, "migrate"], environment(url))
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    return done.stdout + done.stderr


def test_a_wrong_password_is_not_printed(host):
    output = refusal_at_the_start(url_of(host, password="secret%2Fsecret?secret#secret"))
    assert "password authentication failed" in output
    assert "secret" not in output


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    assert "LATIN1" in refusal_at_the_start(postgres.new_database("ENCODING LATIN1 TEMPLATE template0"))


def test_a_database_with_no_encoding_holds_all_text(postgres):
    with Server(postgres.new_database("ENCODING SQL_ASCII TEMPLATE template0")) as server:
        decision = {"experiment": server.create(arms=["送料 🎁"]), "decision_id": "é🎁" * 128}
        server.post("/select", **decision, context={"🎁": "é"})
        assert server.post("/feedback", **decision, arm="送料 🎁", payoff=1) == {"status": "recorded"}


@pytest.mark.parametrize("url", ["sqlite:///{}/a.db?mode=rwc", "sqlite:///file:{}/a.db?mode=rwc&uri=true"])
def test_the_query_of_a_sqlite_url_is_no_part_of_the_name(tmp_path, url):
    assert ask(url.format(tmp_path), "PRAGMA fullfsync") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.db"]


def test_only_its_owner_can_read_a_new_sqlite_database(tmp_path):
    with Server(f"sqlite:///{tmp_path}/a.db") as server:
        server.create()
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == {"a.db": 0o600, "a.db-wal": 0o600, "a.db-shm": 0o600}


def test_a_file_that_a_release_named_with_the_query_is_still_used(tmp_path):
    (named := tmp_path / "a.db?mode=rwc").touch()
    assert ServiceSettings(database_url=f"sqlite:///{named}").sqlite_path == named
