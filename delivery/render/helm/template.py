"""Run `helm template` on a chart that is complete and checked.

It is always a server-side dry run against a `LookupProxy`. In any other mode Helm adds every API that it was
built with to `.Capabilities.APIVersions`, and a chart would choose versions that the cluster has dropped.
"""

import asyncio
import re
from dataclasses import dataclass, field
from pathlib import Path

from forestay.api.content import FoundObject
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.masking import mask
from forestay.delivery.render.helm.lookup import LookupProxy
from forestay.delivery.render.helm.output import Output, apis_in_crds, read_output
from forestay.delivery.render.helm.release_revision import set_revision
from forestay.delivery.render.job import Job
from forestay.delivery.render.secret_leaves import with_leaves
from forestay.delivery.sources.programs import Outcome, in_worker, run_offline, summary

_UNKNOWN_HOOK = re.compile(r'skipping unknown hooks?"?:? (?:hookTypes=)?(.*)')
_NO_RELEASES = "releases.yaml"
# With releases loaded into memory, Helm neither maps nor reads the objects that it has rendered. That would
# fail for a kind that the cluster has yet to serve, and cost a request for each object.
_IN_MEMORY = {"HELM_DRIVER": "memory", "HELM_MEMORY_DRIVER_DATA": _NO_RELEASES}


@dataclass
class Template:
    job: Job
    release: str
    chart: Path
    """A folder or an archive, alone in a private folder."""
    label: str
    values: bytes
    may_look_up: bool
    secret_strings: set[str]
    """The strings to mask: those in the values, and after `run` those that lookups found in Secrets."""
    found: list[FoundObject] = field(default_factory=list)
    _revision: int = 1

    async def run(self, revision: int = 1) -> Output:
        """Render with the APIs of crds/ among the capabilities, as `helm install` does.

        Only the output tells which subcharts are enabled, so a failed render is tried with the APIs of all.
        """
        api_versions = set(self.job.order.capabilities.api_versions)
        told, limits = api_versions, self.job.limits
        if revision != self._revision:
            await in_worker(limits, set_revision, self.chart, self.label, revision, limits)
            self._revision = revision
        try:
            output = await self._run(told)
        except Stalled as failure:
            if failure.reason is not Reason.RENDER_FAILED:
                raise
            told = api_versions | await in_worker(limits, apis_in_crds, self.chart, self.label, limits)
            if told == api_versions:
                raise
            output = await self._run(told)
        if told != api_versions | output.defined:
            output = await self._run(api_versions | output.defined)
        return output

    async def _run(self, api_versions: set[str]) -> Output:
        order, limits = self.job.order, self.job.limits
        get = order.lookup if self.may_look_up else None
        coming = api_versions.difference(order.capabilities.api_versions)
        proxy = LookupProxy(get, order.capabilities.kube_version, api_versions, coming)
        async with proxy.serving() as kubeconfig:
            await asyncio.to_thread(_write_settings, self.chart.parent, kubeconfig)
            outcome = await self._helm(proxy.port)
        await self._take_in(proxy)
        await self._check(outcome)
        prefix = "" if self.label == "." else f"{self.label}/"
        return await in_worker(limits, read_output, outcome.output, prefix, limits)

    async def _take_in(self, proxy: LookupProxy) -> None:
        self.found = [proxy.found[key] for key in sorted(proxy.found)]
        if proxy.secret_strings:
            limits = self.job.limits
            self.secret_strings |= await in_worker(limits, with_leaves, proxy.secret_strings, limits)
        if failure := proxy.failure:
            # Rights may be granted later, and nothing in the source changes when they are.
            reason = Reason.CLUSTER_UNAVAILABLE if failure.transient else Reason.NOT_ALLOWED
            raise Retryable(reason, f"a lookup in {self.label} failed: {await self._masked(failure.message)}")

    async def _helm(self, port: int) -> Outcome:
        order, folder = self.job.order, self.chart.parent
        command = [
            *("helm", "template", f"--namespace={order.namespace}", "--include-crds", "--values=-"),
            *("--dry-run=server", "--kubeconfig=kubeconfig"),
            *(["--is-upgrade"] if self.release in order.installed else []),
            *("--", self.release, f"./{self.chart.name}"),
        ]
        limits = self.job.limits
        return await run_offline(command, folder, limits, stdin=self.values, port=port, settings=_IN_MEMORY)

    async def _check(self, outcome: Outcome) -> None:
        if outcome.code:
            errors = outcome.errors[max(outcome.errors.find("Error: "), 0) :].removeprefix("Error: ")
            cause = await self._masked(errors.replace("Use --debug flag to render out invalid YAML", ""))
            raise Stalled(Reason.RENDER_FAILED, f"helm cannot render {self.label}: {cause}")
        # Helm leaves such an object out, so a typing mistake would prune it. Helm 2's events are exempt.
        if events := set(_UNKNOWN_HOOK.findall(outcome.errors)) - {"crd-install", "test-failure"}:
            listed = await self._masked(", ".join(sorted(events)))
            message = f"{self.label} has an unknown event in helm.sh/hook: {listed}"
            raise Stalled(Reason.INVALID_MANIFEST, message)

    async def _masked(self, text: str) -> str:
        return summary(await in_worker(self.job.limits, mask, text, self.secret_strings))


def _write_settings(folder: Path, kubeconfig: bytes) -> None:
    (folder / "kubeconfig").touch(mode=0o600)
    (folder / "kubeconfig").write_bytes(kubeconfig)
    (folder / _NO_RELEASES).write_text("[]")
