"""The Applications that an ApplicationSet generates today."""

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.plain_json import merge_patch, merged_over
from forestay.cli.client.input_files import Given
from forestay.cli.importing.original import Original, Unconvertible
from forestay.cli.importing.repository.entry import Entry
from forestay.cli.importing.repository.generators import Generators
from forestay.cli.importing.repository.known import Known
from forestay.cli.importing.repository.materials import Materials
from forestay.cli.importing.tools.templates import filled
from forestay.kube.objects import dig
from forestay.kube.yaml_reader import YamlError, read_settings

_READ = {"generators", "template", "templatePatch", "goTemplate", "goTemplateOptions", "applyNestedSelectors"}


async def generated(entry: Entry, materials: Materials, known: Known) -> list[Given]:
    spec = Original(entry.given, entry.namespace).spec
    generators, applications = Generators(materials, known, spec.flag("goTemplate")), []
    for generator in spec.items("generators"):
        values = await generators.values_of(generator)
        own: Json = next(
            filter(None, (dig(each, "template") for each in (generator.peek(dict) or {}).values())), {}
        )
        template = merged_over((spec / "template").peek(dict) or {}, _set_fields(own))
        both = [template, spec.text("templatePatch")]
        for body, patch in await filled(both, values, materials.scratch, is_go=generators.is_go):
            applications.append(_application(entry, merge_patch(body, _parsed(patch))))
    for key in sorted(key for key in entry.spec.keys() - _READ if entry.spec[key]):
        entry.note(f"spec.{key}", "Forestay has no counterpart")
    entry.follows = sorted(generators.follows)
    if "clusters" in generators.follows and not any(known.argo_secrets("cluster")):
        entry.doubts.append("Argo CD's other clusters are unknown; give their Secrets with -f")
    return applications


def _set_fields(template: Json) -> Json:
    """A generator's template must spell out fields that it leaves to the set's, and does so with blanks."""
    inner = {key: _set_fields(value) if isinstance(value, dict) else value for key, value in template.items()}
    return {key: value for key, value in inner.items() if value}


def _parsed(patch: str) -> Json:
    try:
        value = read_settings(patch.encode(), Limits()) or {}
    except YamlError as error:
        raise Unconvertible(f"spec.templatePatch, line {error.line}: {error.problem}") from None
    if not isinstance(value, dict):
        raise Unconvertible("spec.templatePatch must give a mapping")
    return value


def _application(entry: Entry, template: Json) -> Given:
    if not isinstance(metadata := template.get("metadata"), dict):
        raise Unconvertible("spec.template.metadata must be a mapping")
    metadata = metadata | {"namespace": entry.namespace}
    body = {"apiVersion": entry.given.body["apiVersion"], "kind": "Application", "metadata": metadata}
    return Given(entry.given.place, body | {"spec": template.get("spec")})
