"""Gather a source's variables, and substitute them in its objects. Helm's renderer does so in values."""

import orjson

from forestay.api.content import Manifest, Release
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.source_options import VariablesFrom
from forestay.api.text import decode_text
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.render.documents import Collector
from forestay.delivery.render.inputs import Inputs
from forestay.delivery.render.job import Job
from forestay.delivery.render.steps.step import RenderStep
from forestay.delivery.render.variables.substitution import Variables
from forestay.kube.yaml_reader import Document


class SubstituteVariables(RenderStep):
    async def prepare(self, job: Job) -> None:
        source = job.order.source
        if not source.has_variables:
            return
        layers = [(await _read(job, entry), entry.kind == "Secret") for entry in source.variables_from]
        layers += [(source.variables or {}, False), (dict(job.order.cluster_variables), False)]
        found = {name: (value, is_secret) for values, is_secret in layers for name, value in values.items()}
        values = {name: value for name, (value, _) in found.items()}
        secret_names = frozenset(name for name, (_, is_secret) in found.items() if is_secret)
        job.inputs.variables = Variables(values, secret_names, job.secret_strings)

    async def apply(self, job: Job, releases: list[Release]) -> list[Release]:
        source = job.order.source
        is_from_helm = (source.chart or source.release_file) and not source.kustomize
        if not job.inputs.variables or is_from_helm or job.order.is_app_set:
            return releases
        return await job.run_on_files(_substitute, releases)


async def _read(job: Job, entry: VariablesFrom) -> dict[str, str]:
    data = await job.order.read(entry.kind, entry.name)
    name = f"{entry.kind} {job.order.scope}/{entry.name}"
    if data is None and not entry.optional:
        message = f"{name} does not exist; add it, or make it optional in variablesFrom"
        raise Retryable(Reason.REFERENCE_NOT_FOUND, message)
    values = {}
    for key, value in (data or {}).items():
        try:  # a value made with `echo` or from a file ends in a newline that was never meant
            values[key] = decode_text(value, "strict").rstrip("\r\n")
        except UnicodeDecodeError:
            message = f"{name}: {key} is not text, so it cannot be a variable; move it to another object"
            raise Stalled(Reason.INVALID_MANIFEST, message) from None
    return values


def _substitute(releases: list[Release], inputs: Inputs, limits: Limits) -> list[Release]:
    collector = Collector(limits)

    def substituted(manifests: list[Manifest]) -> list[Manifest]:
        results = []
        for each in manifests:
            try:
                body = inputs.substituted(each.body, each.file, is_object=True)
            except Stalled as problem:
                collector.complain(problem.message)
                continue
            encoded = collector.encode(Document(0, body), each.file)
            results += [each.model_copy(update={"body": orjson.loads(data)}) for _, data in encoded]
        return results

    results = [
        each.model_copy(update={"objects": substituted(each.objects), "hooks": substituted(each.hooks)})
        for each in releases
    ]
    collector.finish()
    return results
