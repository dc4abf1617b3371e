"""Whether a chart's `kubeVersion` admits the cluster. Helm judges it, so that the two always agree."""

import asyncio
from collections.abc import Sequence

import orjson

from forestay.api.content import Release
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable, Stalled, listed
from forestay.delivery.sources.fetcher import Sources
from forestay.delivery.sources.paths import printable
from forestay.delivery.sources.programs import run_offline, summary, too_slow

_VERDICTS_KEPT = 1000
_LONGEST_RANGE = 200


class Incompatible(Stalled):
    def __init__(self, releases: Sequence[Release], refused: Sequence[Release], cluster_version: str) -> None:
        problems = [
            f"release {release.name}: the chart {release.charts[0].name} {release.charts[0].version} needs "
            f'kubeVersion "{(release.kube_version or "")[:_LONGEST_RANGE]}", '
            f"and the cluster is {cluster_version}"
            for release in refused
        ]
        advice = "\nUse another version of the chart, or of Kubernetes."
        super().__init__(Reason.INCOMPATIBLE, listed(list(map(printable, problems))) + advice)
        self.releases = [release.model_copy(update={"objects": [], "hooks": []}) for release in releases]
        """Every release of the source, without its objects, for status to list."""
        self.refused = {release.name for release in refused}
        self.cluster_version = cluster_version


class Compatibility:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._verdicts: dict[tuple[str, str], bool] = {}

    async def require(self, releases: Sequence[Release], cluster_version: str) -> None:
        refused = [each for each in releases if not await self.admits(each.kube_version, cluster_version)]
        if refused:
            raise Incompatible(releases, refused, cluster_version)

    async def admits(self, kube_version: str | None, cluster_version: str) -> bool:
        if not kube_version:
            return True
        key = kube_version, cluster_version
        if (verdict := self._verdicts.get(key)) is None:
            verdict = self._verdicts[key] = await self._ask_helm(*key)
            if len(self._verdicts) > _VERDICTS_KEPT:
                del self._verdicts[next(iter(self._verdicts))]
        return verdict

    async def _ask_helm(self, kube_version: str, cluster_version: str) -> bool:
        """Render an empty chart that has only this `kubeVersion`."""
        chart = {"apiVersion": "v2", "name": "probe", "version": "1.0.0", "kubeVersion": kube_version}
        command = ["helm", "template", f"--kube-version={cluster_version}", "probe", "."]
        limits = self._sources.limits
        async with self._sources.cache.scratch() as folder:
            await asyncio.to_thread((folder / "Chart.yaml").write_bytes, orjson.dumps(chart))
            try:
                async with asyncio.timeout(limits.render_seconds):
                    outcome = await run_offline(command, folder, limits)
            except TimeoutError:
                raise too_slow(limits) from None
        if outcome.code and "chart requires kubeVersion" not in outcome.errors:
            raise Retryable(Reason.RENDER_FAILED, f"helm cannot judge kubeVersion: {summary(outcome.errors)}")
        return not outcome.code
