"""URLs as hosts hand them out and as people type them, against a cluster that wants TLS and a password."""

import asyncio
import shutil
import subprocess
import sys
from urllib.parse import quote

import pytest
from pydantic import ValidationError
from sqlalchemy import text

from hbandit.refusals import DatabaseUnavailable
from hbandit.settings import ServiceSettings
from hbandit.store.database import Database
from tests.support.postgres import RUN_AS, Cluster, free_port, run_on_postgres
from tests.support.server import Server, environment

PASSWORD = "12/se?cr#e@t:+"


@pytest.fixture(scope="module")
def host(postgres_installed):
    with Cluster() as cluster:
        run_on_postgres(cluster.url(), f"ALTER ROLE hbandit PASSWORD '{PASSWORD}'")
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
            async with database.write() as transaction:
                return (await transaction.execute(text(statement))).scalar()
        finally:
            await database.close()

    return asyncio.run(run())


def url_of(host, place="localhost:{port}/postgres", password=PASSWORD):
    return f"postgres://hbandit:{password}@" + place.format(port=host.port, closed=free_port())


@pytest.mark.parametrize(
    "place",
    [
        "localhost:{port}/postgres?sslmode=require&channel_binding=require",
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
    assert ask(url_of(host, place, quote(PASSWORD, safe="")), statement) == "me@shop7MB"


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


def test_channel_binding_requires_tls_and_warns(postgres, caplog):
    with pytest.raises(DatabaseUnavailable) as raised:
        ask(postgres.url() + "?channel_binding=require")
    assert "SSL" in raised.value.reason
    assert "sslmode=verify-full" in caplog.text


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://u:secret@localhost:port/d", "HOST:PORT"),
        ("postgresql://u:secret@localhost:99999/d", "at most 65535"),
        ("postgresql://u:secret@localhost/d?sslmode", "NAME=VALUE"),
        ("postgresql://u:secret@localhost/d?gssencmode=require", "gssencmode=require is not supported"),
        ("postgresql://u:secret@localhost/d?connect_timeout=soon", "connect_timeout"),
        ("postgresql://u:secret@localhost/d?sslrootcert=system&sslmode=require", "verify-full"),
        ("postgresql://u:secret@/d?host=a,b,c&port=1,2", "one for each host"),
        ("sqlite:///a.db?mode=memory", "'mode=memory' is not supported"),
        ("sqlite:///absent.db?mode=rw", "does not exist"),
    ],
)
def test_a_url_that_cannot_work_is_refused_without_its_password(url, words):
    with pytest.raises(ValidationError, match=words) as raised:
        ServiceSettings(database_url=url)
    assert "secret" not in str(raised.value)


def refusal_at_the_start(url):
    command = [sys.executable, "-m", "hbandit", "migrate"]
    done = subprocess.run(command, env=environment(url), capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    return done.stdout + done.stderr


def test_a_wrong_password_is_not_printed(host):
    output = refusal_at_the_start(url_of(host, password="secret/secret?secret#secret"))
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


def test_a_file_that_a_release_named_with_the_query_is_still_used(tmp_path):
    (named := tmp_path / "a.db?mode=rwc").touch()
    assert ServiceSettings(database_url=f"sqlite:///{named}").sqlite_path == named
