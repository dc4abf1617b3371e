"""The shipped health checks by themselves, and the real Argo CD with them."""

import os
from contextlib import contextmanager
from pathlib import Path

import yaml
from lupa.lua51 import LuaRuntime

from forestay.dev.argo_cd import ArgoCD
from tests.support.prerequisites import skip_as_unobtainable
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[2] / "examples/gitops"
PREFIX = "resource.customizations.health.forestay.dev_"
CHECKS = yaml.safe_load((EXAMPLES / "argo-cd/argocd-cm.yaml").read_text())["data"]


def health(obj):
    """As Argo CD runs a check: in Lua 5.1, with `obj` and no string library."""
    lua = LuaRuntime()
    lua.execute("string, math, io, os = nil; getmetatable('').__index = nil")
    lua.globals().obj = lua.table_from(obj, recursive=True)
    answer = lua.execute(CHECKS[PREFIX + obj["kind"]])
    return answer.status, answer.message


@contextmanager
def running_argo_cd(cluster):
    """The test must be exclusive: while Argo CD's kinds are served, plain `applications` means its own."""
    if os.geteuid() != 0:
        skip_as_unobtainable("a network namespace for Argo CD, which needs root")
    argo = ArgoCD(cluster.site)
    try:
        with argo.running(CHECKS, ["--persist-resource-health"]):
            yield argo
    finally:
        kinds = (f"{each}.argoproj.io" for each in ("applications", "applicationsets", "appprojects"))
        cluster.kubectl("delete", "crd", "--ignore-not-found", "--timeout=30s", *kinds)


class ArgoApp:
    """An Application of Argo CD's that syncs and prunes a folder by itself."""

    def __init__(self, cluster, argo, name, repository, folder, namespace, options=()):
        self._cluster, self._repository = cluster, repository
        self.path = f"{argo.applications}/{name}"
        source = {"repoURL": repository.url, "path": folder, "targetRevision": "main"}
        policy = {"automated": {"prune": True, "selfHeal": True}, "syncOptions": list(options)}
        cluster.apply(argo.application(name, source, namespace, syncPolicy=policy))

    def patch(self, **fields):
        headers = {"Content-Type": "application/merge-patch+json"}
        response = self._cluster.request("PATCH", self.path, fields, headers=headers)
        assert response.status == 200, response

    def commit(self, files):
        """Argo CD is told to look at once."""
        revision = self._repository.commit(files)
        self.patch(metadata={"annotations": {"argocd.argoproj.io/refresh": "normal"}})
        return revision

    def until(self, check):
        __tracebackhide__ = True

        def look():
            status = self._cluster.get(self.path).get("status", {})
            try:
                assert check(status), status
            except KeyError as missing:
                raise AssertionError(f"no {missing} in {status}") from None
            return status

        return eventually(look)

    def synced(self, revision):
        __tracebackhide__ = True
        return self.until(
            lambda status: (
                (status["sync"]["status"], status["operationState"]["phase"]) == ("Synced", "Succeeded")
                and status["operationState"]["syncResult"]["revision"] == revision
            )
        )

    def delete(self):
        """Without its objects."""
        self.patch(metadata={"finalizers": None})
        self._cluster.request("DELETE", self.path)
        eventually(lambda: self._cluster.request("GET", self.path).status == 404)
