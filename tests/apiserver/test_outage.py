"""Forestay without its etcd."""

from tests.apiserver.embedded import embedded_server
from tests.apiserver.samples import GROUP_PATH, Apps, answer, application, refusal, version
from tests.support.waiting import eventually


def test_without_etcd_the_answer_is_503_and_never_404(api, direct, embedded):
    created = direct.create()

    def assert_unavailable(apps):
        for method, name, body, params in (
            ("GET", "absent", None, {}),
            ("GET", "absent", None, {"resourceVersion": "0"}),
            ("GET", "", None, {}),
            ("GET", "", None, {"watch": "true"}),
            ("POST", "", application("new"), {}),
            ("DELETE", "web", None, {}),
        ):
            response = apps.send(method, name, body, params=params)
            refusal(response, 503, "ServiceUnavailable")
            assert response.headers["Retry-After"] == "1"

    with direct.watch(resourceVersion=version(created)) as events:
        api.kill_etcd()
        assert_unavailable(direct)
        with embedded_server(api.site, ["/readyz"]) as started_without:
            assert_unavailable(Apps(started_without, direct.namespace))
        for path in ("/apis", GROUP_PATH):
            eventually(lambda path=path: api.forestay.request("GET", path).status == 503)
        assert [api.forestay.request("GET", path).text for path in ("/livez", "/healthz", "/readyz")] == [
            "ok"
        ] * 3
        assert answer(embedded.presenting(None).request("POST", "/webhooks/count", b"abc")) == 3

        api.start_etcd()
        changed = direct.label("web", a="b")
        assert next(events) == {"type": "MODIFIED", "object": changed}
    eventually(lambda: embedded.request("GET", GROUP_PATH).status == 200)
