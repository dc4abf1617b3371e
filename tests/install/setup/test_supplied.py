from datetime import timedelta

import pytest
from aiohttp import web

from forestay.install.setup.certificates import Times
from forestay.install.setup.own_secrets import Secret
from forestay.install.setup.parts import Part
from forestay.install.setup.service import Setup

SERVING, SERVER, CLIENT = "forestay-serving", "forestay-etcd-server", "forestay-etcd-client"


@pytest.mark.parametrize(
    ("given", "left", "runs_etcd", "missing"),
    [
        ([SERVING, CLIENT], [], False, SERVER),
        ([SERVING, SERVER], [], False, CLIENT),
        ([SERVING, SERVER, CLIENT], [], False, None),
        ([SERVING, SERVER], [Part.ETCD], True, CLIENT),
        ([SERVING, CLIENT], [Part.ETCD], True, SERVER),
        ([SERVING], [Part.ETCD], True, f"{SERVER}, {CLIENT}"),
        ([SERVER, CLIENT], [Part.ETCD], True, SERVING),
        ([SERVING, CLIENT], [Part.ETCD], False, None),  # the user's own etcd
        ([SERVING], [Part.ETCD], False, CLIENT),
    ],
)
async def test_setup_is_not_ready_while_a_secret_of_the_users_is_missing(
    aiohttp_client, monkeypatch, caplog, given, left, runs_etcd, missing
):
    async def read(_, name):
        return Secret(name, {"metadata": {}} if name in present else None)

    async def is_ready_after_a_pass():
        await setup._reconcile(Part.SERVING)
        await setup._reconcile(Part.ETCD)
        return (await client.get("/readyz")).status == 200

    monkeypatch.setattr(Secret, "read", read)
    times = Times(*[timedelta(days=1)] * 3)
    setup = Setup(None, times, [Part.SERVING, Part.RECORD_KEY, Part.POLICY, *left], runs_etcd)
    app = web.Application()
    app.add_routes(setup.routes())
    client, present = await aiohttp_client(app), given
    assert await is_ready_after_a_pass() is (missing is None)
    assert f"the Secret {missing} is missing" in caplog.text if missing else not caplog.text
    present = [SERVING, SERVER, CLIENT]
    assert await is_ready_after_a_pass()
    present = given
    assert await is_ready_after_a_pass() is (missing is None)
