import asyncio
import os
from contextlib import AsyncExitStack

import pytest

from forestay.admission.webhooks.index import PolicyIndex
from forestay.api.limits import Limits
from forestay.dev import server
from forestay.dev.etcd import etcd_url
from forestay.storage.database import Database
from forestay.storage.etcd import EtcdSettings
from forestay.storage.keyring import Keyring
from forestay.storage.open import open_storage
from tests.controllers.crashes.mortal import Controllers, MortalCluster
from tests.support.applications import API, Apps
from tests.support.waiting import eventually_async


@pytest.fixture(scope="package")
def api_only(cluster):
    cluster.start_forestay("--role", "api")
    yield cluster
    cluster.restore()


@pytest.fixture(autouse=True)
def _forestay_restored():
    """Once for the package, by `api_only`."""


@pytest.fixture
async def apps(api_only, controllers, namespace, repository):
    made = Apps(api_only, namespace, repository)
    yield made
    # The next test counts its controller's writes, so no Application may be left for that one to remove.
    await controllers.restart()
    made.orphan_all()
    await eventually_async(lambda: not api_only.get(f"{API}/namespaces/{namespace}/applications")["items"])


@pytest.fixture
async def controllers(api_only, tmp_path, monkeypatch):
    site, credentials = api_only.site, api_only.site.credentials
    monkeypatch.setenv("PATH", str(site.tools), prepend=os.pathsep)
    identity = credentials.identity(f"{server.ETCD}-client")
    url = etcd_url(site.settings.forestay_etcd_ports[0])
    etcd = EtcdSettings((url,), credentials.authority(server.ETCD), identity.certificate, identity.key)
    async with AsyncExitStack() as stack:
        keyring = Keyring.load(credentials.record_key)
        storage = await stack.enter_async_context(open_storage(etcd, keyring, Limits()))
        client = await MortalCluster.connect(credentials.kubeconfig(server.FORESTAY))
        stack.push_async_callback(client.close)
        index = PolicyIndex(storage.cache, client, ())
        stack.callback(asyncio.create_task(index.run()).cancel)
        made = Controllers(api_only, storage, client, index, tmp_path)
        write = Database.write

        async def mortal_write(database, conditions, changes, fence=None):
            def send():
                return write(database, conditions, changes, fence)

            return await (made.lives[fence].write("etcd", send) if fence else send())

        monkeypatch.setattr(Database, "write", mortal_write)
        await storage.cache.ready.wait()
        await made.restart()
        stack.push_async_callback(made.stop)
        yield made
