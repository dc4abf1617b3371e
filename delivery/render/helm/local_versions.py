"""Whether `file://` dependencies have the versions asked for. Helm judges it, so that the two always agree.

`helm template` would render a dependency of the wrong version without complaint, but ignore its alias.
"""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path

import orjson

from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled, listed
from forestay.delivery.render.helm.dependencies import LocalVersion
from forestay.delivery.render.job import Job
from forestay.delivery.sources.programs import run_offline

_WRONG = re.compile(rb"^probe([0-9]+)\s.*\twrong version *$", re.MULTILINE)


async def check_versions(job: Job, versions: Sequence[LocalVersion]) -> None:
    if not versions:
        return
    folder = await job.fetcher.scratch()
    async with job.working():
        await asyncio.to_thread(_write_probe, folder, versions)
        outcome = await run_offline(["helm", "dependency", "list", "."], folder, job.limits)
    if problems := [versions[int(index)].problem for index in _WRONG.findall(outcome.output)]:
        raise Stalled(Reason.RENDER_FAILED, listed(problems))


def _write_probe(folder: Path, versions: Sequence[LocalVersion]) -> None:
    """Write an empty chart that asks for each version, with empty subcharts of the versions found."""

    def write(place: Path, **metadata: object) -> None:
        place.mkdir(parents=True, exist_ok=True)
        (place / "Chart.yaml").write_bytes(orjson.dumps({"apiVersion": "v2", **metadata}))

    asked = [{"name": f"probe{index}", "version": each.asked} for index, each in enumerate(versions)]
    write(folder, name="probe", version="1.0.0", dependencies=asked)
    for index, each in enumerate(versions):
        write(folder / f"charts/probe{index}", name=f"probe{index}", version=each.found)
