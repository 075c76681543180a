"""Other sites' pages are refused, and programs, probes, proxies and the server's own page are not."""

import pytest

from jaxgraph_sts.serving.app import create_app
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.service import Service
from jaxgraph_sts.serving.sites import Sites
from tests.servers import serving
from tests.test_server_load import Model

LOOPBACK, LAN = "127.0.0.1", "192.168.1.5"


def refusal(host, origin=None, site=None, *, address=LOOPBACK, key=False, **allowed):
    headers = {b"host": host, b"origin": origin, b"sec-fetch-site": site}
    return Sites(**allowed).refusal({name: x.encode() for name, x in headers.items() if x}, address, has_key=key)


def test_every_route_refuses_another_site_and_names_the_flag():
    service = Service("stub", model := Model(), Limits())
    service.ready, body = True, {"pairs": [["a", "1"]]}
    routes = [
        (method.upper(), path)
        for path, methods in create_app(service, None).openapi()["paths"].items()
        for method in methods
    ]
    with serving(service) as client:
        for headers, advice in (
            ({"Origin": "https://other.example", "Content-Type": "text/plain"}, "--allow-origin https://other.example"),
            ({"Host": "other.example:8000", "Origin": "http://other.example:8000"}, "--allow-host other.example"),
            ({"Host": "other.example", "X-Forwarded-Host": "localhost"}, "--allow-host other.example"),
        ):
            for route in [*routes, ("GET", "/"), ("POST", "/"), ("GET", "/openapi.json"), ("OPTIONS", "/score")]:
                status, answer = client.send(*route, body, headers)
                assert status == 403 and advice in str(answer), route
        assert model.batches == [] and ("DELETE", "/items/{id}") in routes
        curl = {"Host": f"localhost:{client.port}", "Content-Type": "application/x-www-form-urlencoded"}
        for headers in (curl, {"Origin": client.url}):
            assert client.send("POST", "/score", body, headers) == (200, {"scores": [1]})


def test_with_a_key_any_host_will_do_but_not_any_origin():
    (service := Service("stub", Model(), Limits())).ready = True
    with serving(service, "key") as client:
        proxied = {"Host": "sts.example.com", "Origin": "https://sts.example.com"}
        attempts = (proxied, proxied | client.headers, proxied | client.headers | {"Origin": "https://other.example"})
        assert [client.send("POST", "/score", {"pairs": [["a", "1"]]}, x)[0] for x in attempts] == [401, 200, 403]


@pytest.mark.parametrize(
    "host",
    [None, "LOCALHOST.:80", "sts.localhost", "0.0.0.0:8000", "10.1.2.3", "[::1]:8000", "matcher:8000", "my_matcher",
     "matcher.default.svc.cluster.local", "host.docker.internal:8000", "nas.home.arpa"],
)  # fmt: skip
def test_a_host_that_no_website_can_own_needs_no_flag(host):
    assert refusal(host) is None


@pytest.mark.parametrize(
    "host",
    ["other.example", "other.example.", "localhost.other.example", "127.0.0.1.example", "a.notlocal", "[", ":80"],
)
def test_any_other_host_is_refused(host):
    assert "Host" in refusal(host) and "Host" in refusal(host, address=LAN, hosts=["example"])


@pytest.mark.parametrize(
    ("host", "origin", "site", "allowed"),
    [
        ("localhost:8000", "http://localhost:8000", "same-origin", True),
        ("[::1]:8000", "http://[::1]:8000", None, True),
        ("127.0.0.1:8000", "https://sts.example.com", "same-origin", True),  # A proxy has rewritten Host.
        ("127.0.0.1:8000", "http://other.example", None, False),
        ("localhost:8000", "http://localhost:3000", "same-site", False),
        ("localhost:8000", "http://localhost:3000", None, False),
        ("localhost", "http://localhost", "cross-site", False),
        ("localhost:8000", "null", None, False),
        (None, "null", None, False),
    ],
)
def test_only_the_servers_own_page_is_an_origin(host, origin, site, allowed):
    assert (refusal(host, origin, site) is None) == allowed


def test_a_page_under_a_private_name_cannot_reach_the_loopback_address():
    page = ("box.local:8000", "http://box.local:8000")
    assert "Origin" in refusal(*page)
    assert refusal(*page, address=LAN) is refusal(*page, hosts=["box.local"]) is refusal(*page, key=True) is None


def test_the_flags_allow_what_they_name_and_no_more():
    allowed = {"hosts": ["STS.example.com:443"], "origins": ["https://App.example.com:443/"]}
    assert refusal("sts.example.com", "https://sts.example.com", **allowed) is None
    assert refusal("sts.example.com", "https://app.example.com", "same-site", **allowed) is None
    assert refusal("sts.example.com", "http://app.example.com", **allowed)
    assert refusal("app.example.com", **allowed) and refusal("a.sts.example.com", **allowed)
