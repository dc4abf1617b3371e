"""Whether a version lies in a chart's range. Helm judges it, so that the two always agree."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import orjson

from forestay.api.content import Release
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable, Stalled, listed
from forestay.delivery.sources.fetcher import Sources
from forestay.delivery.sources.paths import printable
from forestay.delivery.sources.programs import Outcome, run_offline, summary, time_limit

_VERDICTS_KEPT = 1000
_LONGEST_RANGE = 200
_WRONG_VERSION = re.compile(rb"^probe([0-9]+)\s.*\twrong version *$", re.MULTILINE)
_PART = r"(0|[1-9][0-9]{0,17}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
# One version that Helm cannot parse would fail the choice among all.
_SEMVER = re.compile(
    rf"v?([0-9]{{1,18}}\.){{2}}[0-9]{{1,18}}(-{_PART}(\.{_PART})*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?"
)
_HIGHEST = """{{ $best := "" }}{{ range .Values.versions }}{{ if semverCompare $.Values.wanted . }}
{{ if or (not $best) (gt ((semver .).Compare (semver $best)) 0) }}{{ $best = . }}{{ end }}
{{ end }}{{ end }}
highest: "{{ $best }}"
"""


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

    def reworded(self, message: str) -> Self:
        self.message = message
        return self


class Compatibility:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._verdicts: dict[tuple[str, str], bool] = {}

    async def require(self, releases: Sequence[Release], cluster_version: str) -> None:
        refused = [each for each in releases if not await self.admits(each.kube_version, cluster_version)]
        if refused:
            raise Incompatible(releases, refused, cluster_version)

    async def admits(self, kube_version: str | None, cluster_version: str) -> bool:
        """Whether a chart's `kubeVersion` admits the cluster."""
        if not kube_version:
            return True
        key = kube_version, cluster_version
        if key not in self._verdicts:
            command = ["template", f"--kube-version={cluster_version}", "probe"]
            code, _, errors = await self._ask_helm(command, {"kubeVersion": kube_version}, [])
            if code and "chart requires kubeVersion" not in errors:
                raise Retryable(Reason.RENDER_FAILED, f"helm cannot judge kubeVersion: {summary(errors)}")
            self._verdicts[key] = not code
            if len(self._verdicts) > _VERDICTS_KEPT:
                del self._verdicts[next(iter(self._verdicts))]
        return self._verdicts[key]

    async def unmet(self, ranges: Sequence[str], versions: Sequence[str]) -> list[int]:
        """The positions at which a dependency's version is outside the range that is asked of it."""
        asked = [{"name": f"probe{index}", "version": each} for index, each in enumerate(ranges)]
        found = [entry | {"version": version} for entry, version in zip(asked, versions, strict=True)]
        outcome = await self._ask_helm(["dependency", "list"], {"dependencies": asked}, found)
        return [int(index) for index in _WRONG_VERSION.findall(outcome.output)]

    async def highest(self, wanted: str, versions: Sequence[str]) -> str | None:
        """The highest of the versions that lie in the range."""
        values = {"wanted": wanted, "versions": [each for each in versions if _SEMVER.fullmatch(each)]}
        files = {"values.yaml": orjson.dumps(values), "templates/highest.yaml": _HIGHEST.encode()}
        code, output, errors = await self._ask_helm(["template", "probe"], {}, [], files)
        if code and "constraint" in errors:
            message = f'{printable(wanted[:_LONGEST_RANGE])} is neither a version nor a range such as "^1.2"'
            raise Stalled(Reason.INVALID_MANIFEST, message)
        if code:
            raise Retryable(Reason.RENDER_FAILED, f"helm cannot choose a version: {summary(errors)}")
        found = re.search(rb'highest: "(.+)"', output)
        return found[1].decode() if found else None

    async def _ask_helm(
        self, command: list[str], metadata: Json, subcharts: Sequence[Json], files: Mapping[str, bytes] = {}
    ) -> Outcome:
        """Run Helm on a chart and subcharts that have nothing but `files`, and these fields in Chart.yaml."""
        limits = self._sources.limits
        async with self._sources.cache.scratch() as folder, time_limit(limits):
            await asyncio.to_thread(_write_chart, folder, metadata, subcharts, files)
            return await run_offline(["helm", *command, "."], folder, limits)


def _write_chart(folder: Path, metadata: Json, subcharts: Sequence[Json], files: Mapping[str, bytes]) -> None:
    chart = {"apiVersion": "v2", "name": "probe", "version": "1.0.0"} | metadata
    for name, data in {"Chart.yaml": orjson.dumps(chart), **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    for each in subcharts:
        _write_chart(folder / "charts" / each["name"], each, [], {})
