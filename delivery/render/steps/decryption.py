"""Give the render its keys, and decrypt the files that Secrets hold whole, as Flux does."""

import asyncio
import base64
from contextlib import suppress

from forestay.api.content import Manifest, Release
from forestay.api.limits import Limits
from forestay.delivery.render.inputs import Inputs
from forestay.delivery.render.job import Job
from forestay.delivery.render.sops.decrypter import Decrypter
from forestay.delivery.render.sops.keys import read_keys
from forestay.delivery.render.sops_and_lfs import has_a_sign, stays_encrypted
from forestay.delivery.render.steps.step import RenderStep


class Decrypt(RenderStep):
    async def prepare(self, job: Job) -> None:
        if decryption := job.order.source.decryption:
            job.decrypt = Decrypter(job, decryption, await read_keys(job, decryption)).decrypt
            job.inputs.decrypts = True

    async def apply(self, job: Job, releases: list[Release]) -> list[Release]:
        if job.inputs.decrypts and await asyncio.to_thread(_has_suspects, releases):
            return await job.run_on_files(_with_plain_data, releases)
        return releases


def _suspects(manifest: Manifest) -> dict[str, str]:
    body = manifest.body
    if (body["apiVersion"], body["kind"]) != ("v1", "Secret") or stays_encrypted(body):
        return {}
    data = body["data"] if isinstance(body.get("data"), dict) else {}
    return {key: text for key, text in data.items() if isinstance(text, str) and has_a_sign(text.encode())}


def _has_suspects(releases: list[Release]) -> bool:
    return any(_suspects(each) for release in releases for each in (*release.objects, *release.hooks))


def _with_plain_data(releases: list[Release], inputs: Inputs, limits: Limits) -> list[Release]:
    for manifest in (each for release in releases for each in (*release.objects, *release.hooks)):
        for key, text in _suspects(manifest).items():
            with suppress(ValueError):  # the cluster reports what is not base64
                plain = inputs.decrypted(base64.b64decode(text), f"{manifest.file}: data.{key}")
                manifest.body["data"][key] = base64.b64encode(plain).decode()  # a worker has its own copy
    return releases
