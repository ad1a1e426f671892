import pytest

HEADER = "Hbandit-Ignored-Parameters"


def test_every_route_names_a_parameter_that_it_does_not_know(sqlite_server):
    paths = sqlite_server.get("/openapi.json")["paths"]
    routes = [(method, path.replace("{name}", "absent")) for path, item in paths.items() for method in item]
    for method, path in [*routes, ("get", "/"), ("get", "/docs"), ("get", "/openapi.json")]:
        assert sqlite_server.http.request(method, f"{path}?limt=1").headers.get(HEADER) == "limt", path


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("limit=1&after=a", None),
        ("limit=1&afer=a&afer=b&x", "afer, x"),
        ("a%0D%0Ab,%C3%A9=", "a%0D%0Ab%2C%C3%A9"),
    ],
)
def test_the_request_is_still_answered(sqlite_server, query, named):
    answer = sqlite_server.http.get(f"/experiments?{query}")
    assert (answer.status_code, answer.headers.get(HEADER)) == (200, named)


def test_the_header_stays_short(sqlite_server):
    query = "&".join(f"{number}{'%ff' * 100}" for number in range(100))
    assert len(sqlite_server.http.get(f"/healthz?{query}").headers[HEADER]) < 2100


def test_an_import_names_only_the_misspelt_option(sqlite_server):
    path = f"/experiments/{sqlite_server.create()}/import?format=csv&context_colum=x"
    answer = sqlite_server.http.post(path, content="arm,payoff,x\na,1,2\n")
    assert (answer.status_code, answer.headers[HEADER]) == (422, "context_colum")
