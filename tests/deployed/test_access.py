import re
from datetime import timedelta

import pytest
from click.testing import CliRunner
from openapi_spec_validator import validate
from sqlalchemy import select, update

from groundglass import cli
from groundglass.records.tables import Account, Credential, Event, now
from tests.deployment import PASSWORD, Hospital, bearer, csrf_in, log_in, only_sqlite, staffed
from tests.phantom import chest, dataset, named
from tests.support import form

SCAN = named([dataset(chest(0.4, "right"), PatientName="Secret^Name")])
PROXY = {"X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.7", "Referer": "https://ct.example/"}


def routes(app, key="0" * 32):
    files = {"static": "page.js", "bootstrap.static": "js/bootstrap.min.js"}
    for rule in app.url_map.iter_rules():
        values = {"key": key, "number": 1, "how": "print", "filename": files.get(rule.endpoint)}
        path = rule.build({name: values[name] for name in rule.arguments})[1]
        yield from ((rule, method, path) for method in rule.methods)


def users(*arguments, password=None):
    return CliRunner().invoke(cli.main, ["users", *arguments], input=password)


def test_no_route_answers_without_a_login(hospital):
    client = hospital.app.test_client()
    headers = {"X-CSRFToken": csrf_in(client.get("/login")), "Authorization": "Bearer gg_guess"}
    walked = [route for route in routes(hospital.app) if route[2] not in ("/healthz", "/login")]
    assert len(walked) > 60
    for _, method, path in walked:
        answer = client.open(path, method=method, headers=headers, data=form(SCAN) if method == "POST" else None)
        assert answer.status_code == 401 or (answer.status_code, answer.location) == (303, "/login"), (method, path)
    assert client.get("/healthz").json["status"] == "ok"
    assert all(
        client.get(path).status_code == 200 for path in re.findall(r'href="(.*?\..*?)"', client.get("/login").text)
    )


def test_one_clinician_cannot_reach_anothers_reading(hospital):
    owner, other, admin = map(hospital.visit, ("first", "second", "chief"))
    key = owner.post("/api/v1/readings", data=form(SCAN)).json["readings"][0]["id"]
    with_key = [(method, path) for rule, method, path in routes(hospital.app, key) if "key" in rule.arguments]
    assert len(with_key) > 12
    for method, path in with_key:
        assert method == "OPTIONS" or other.open(path, method=method).status_code == 404, (method, path)
    for rule, method, path in routes(hospital.app):
        if method in ("GET", "POST") and not rule.arguments and path != "/logout":
            text = other.open(path, method=method).data.decode(errors="replace")
            assert key not in text, path
            assert "Secret" not in text, path
    assert all("Secret Name" in client.get(f"/history/{key}").text for client in (owner, admin))
    assert [other.get(path).status_code for path in ("/audit", "/audit/csv", "/metrics")] == [403] * 3
    with hospital.database.begin() as session:
        denied = session.scalars(select(Event.actor).where(Event.action == "denied", Event.subject == key)).all()
    assert denied == ["second" for method, _ in with_key if method != "OPTIONS"]


@only_sqlite
def test_every_change_needs_the_csrf_token(hospital):
    client = hospital.visit("chief")
    del client.environ_base["HTTP_X_CSRFTOKEN"]
    for _, method, path in routes(hospital.app):
        if method in ("POST", "DELETE"):
            assert "CSRF" in client.open(path, method=method).text, path


def test_an_old_revoke_button_ends_no_newer_token(hospital):
    client = hospital.visit("first")

    def made():
        page = client.post("/account/tokens", follow_redirects=True).text
        return re.search(r'action="(.*/revoke)"', page)[1], re.search(r"gg_[\w-]+", page)[0]

    revoke, _ = made()
    client.post(revoke)
    _, token = made()
    assert "already revoked" in client.post(revoke, follow_redirects=True).text
    assert hospital.app.test_client().get("/api/v1/models", headers={"Authorization": f"Bearer {token}"}).json["models"]


@only_sqlite
def test_a_csrf_token_lasts_while_its_account_does_and_any_own_page_can_log_out(hospital):
    client = hospital.visit("first")
    old = {"csrf_token": client.environ_base["HTTP_X_CSRFTOKEN"]}
    for name, status in (("first", 303), ("second", 400)):
        log_in(client, name)
        del client.environ_base["HTTP_X_CSRFTOKEN"]
        assert client.post("/history", data=old).status_code == status
    assert "You are still logged in" in client.post("/logout", data=old, headers={"Sec-Fetch-Site": "cross-site"}).text
    client.post("/logout", data=old, headers={"Sec-Fetch-Site": "same-origin"})
    assert client.get("/").status_code == 303


def test_with_no_account_the_page_names_the_command(sqlite_url, reader):
    page = Hospital(sqlite_url, reader).app.test_client().get("/", follow_redirects=True)
    assert "groundglass users add" in page.text


def test_accounts_from_the_command_line(hospital):
    assert "12 characters" in users("add", "new", password="short\n").stderr
    assert "no space" in users("add", "(sender)", password=PASSWORD).stderr
    assert users("add", "Zoë", password=f"{PASSWORD}\r\n").exit_code == 0
    assert "already" in users("add", "zoe\u0308", password=PASSWORD).stderr
    client, token = hospital.visit("ZOË "), users("token", "zoë", "--label", "script").stdout.strip()
    program = hospital.app.test_client()

    def admitted():
        by_token = program.get("/api/v1/models", headers={"Authorization": f"Bearer {token}"})
        return client.get("/").status_code == 200, by_token.status_code == 200

    assert admitted() == (True, True)
    assert users("revoke", "zoë", re.search(r"token (\d+) .* script", users("list").stdout)[1]).exit_code == 0
    assert admitted() == (True, False)
    token = users("token", "zoë").stdout.strip()
    users("disable", "zoë")
    assert admitted() == (False, False)
    assert log_in(client, "zoë").status_code == 401
    users("enable", "zoë")
    assert log_in(client, "zoë").status_code == 303
    users("reset", "zoë", password="another long phrase")
    assert admitted() == (False, False)
    assert [log_in(client, "zoë", guess).status_code for guess in (PASSWORD, "another long phrase")] == [401, 303]
    assert users("reset", "nobody", password=PASSWORD).exit_code == 2


def test_no_secret_is_stored_as_it_is(hospital):
    headers = bearer(hospital.database, "first")
    log_in(hospital.app.test_client(), PASSWORD, "typed in the wrong field")
    with hospital.database.begin() as session:
        stored = str([vars(row) for table in (Account, Credential, Event) for row in session.scalars(select(table))])
    assert PASSWORD not in stored
    assert headers["Authorization"].split()[1] not in stored


@only_sqlite
def test_a_token_reads_scans_but_opens_no_page(hospital):
    client, headers = hospital.app.test_client(), bearer(hospital.database, "first")
    answer = client.post("/api/v1/readings", data=form(SCAN), headers=headers)
    assert (answer.status_code, answer.headers.get("Set-Cookie")) == (200, None)
    assert client.post("/account/tokens", headers=headers).location == "/login"
    validate(description := client.get("/api/v1/openapi.json", headers=headers).json)
    assert description["paths"]["/api/v1/readings/{key}"].keys() == {"get", "delete"}


@only_sqlite
def test_a_login_ends_when_idle_and_its_cookie_dies_with_a_logout(hospital):
    client = hospital.visit("first")
    for minutes, status in ((29, 200), (31, 303)):
        with hospital.database.begin() as session:
            session.execute(update(Credential).values(used=now() - timedelta(minutes=minutes)))
        assert client.get("/history").status_code == status
    assert log_in(client, "first").location == "/history"
    cookie = client.get_cookie("groundglass").value
    client.post("/logout")
    client.set_cookie("groundglass", cookie)
    assert client.get("/").status_code == 303


def test_logins_are_throttled_across_replicas(hospital, database_url, reader):
    clients = [one.app.test_client() for one in (hospital, Hospital(database_url, reader))]
    assert [log_in(clients[i % 2], "first", "a guess").status_code for i in range(6)] == [401] * 5 + [429]
    assert log_in(clients[0], "First").status_code == 429
    assert log_in(clients[0], "second").status_code == 303
    assert log_in(clients[1], "first", environ_overrides={"REMOTE_ADDR": "192.0.2.9"}).status_code == 303
    users("reset", "first", password=PASSWORD)
    assert log_in(clients[1], "first").status_code == 303


@only_sqlite
def test_changing_a_password_ends_the_other_logins(hospital):
    here, there, new = hospital.visit("first"), hospital.visit("first"), "another long phrase"
    assert here.post("/account/password", data={"old": "wrong", "new": new, "again": new}).status_code == 400
    assert here.post("/account/password", data={"old": PASSWORD, "new": new, "again": new}).status_code == 303
    assert [client.get("/").status_code for client in (here, there)] == [200, 303]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "ct.example"},
        {"Host": "ct.example", **PROXY},
        {"X-Forwarded-For": "192.0.2.7"},
        {"Origin": "http://ct.example"},
    ],
    ids=["plain", "unconfigured proxy", "proxy that hides the host", "seen only by its origin"],
)
def test_plain_http_from_elsewhere_is_told_why(headers, sqlite_url, reader):
    client = Hospital(sqlite_url, reader).app.test_client()
    for answer in (client.get("/login", headers=headers), client.get("/api/v1/models", headers=headers)):
        assert answer.status_code == 403
        assert "unencrypted" in answer.text
    assert client.get("/healthz", headers=headers).status_code == 200


def test_behind_a_tls_proxy(sqlite_url, reader):
    database = staffed(sqlite_url)
    client = Hospital(sqlite_url, reader, proxies=1).app.test_client()
    answer = log_in(client, "first", base_url="http://ct.example", headers=PROXY)
    assert answer.status_code == 303
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(answer.headers["Set-Cookie"].split("; "))
    assert {"Strict-Transport-Security", "Content-Security-Policy", "X-Frame-Options"} <= set(answer.headers.keys())
    with database.begin() as session:
        assert session.scalars(select(Event.address)).all() == ["192.0.2.7"]
