"""The shipped Helm chart, rendered."""

import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import yaml

from forestay.api.model import Json
from forestay.install.errors import InstallError

MANIFESTS = Path(str(resources.files("forestay.manifests")))
CHART = MANIFESTS / "chart"
PLAIN = MANIFESTS / "forestay.yaml"
PLAIN_NAMESPACES = MANIFESTS / "forestay-namespaces.yaml"
NAMESPACE_GUARD = "forestay-namespaces"
"""The name of each object that refuses to let the Namespaces be deleted."""

_KUBERNETES_VERSION = "1.34.0"
_HELM_CHATTER = re.compile(r"^Error: (execution error at \(.*?\): )?|\s*Use --debug flag.*", re.DOTALL)


def render(helm: Path, values: Json, options: Sequence[str] = (), chart: Path = CHART) -> str:
    """`options` are Helm's own --values and --set, which win over `values`."""
    command = [str(helm), "template", "forestay", str(chart), "--namespace=default", "--values=-", *options]
    command.append(f"--kube-version={_KUBERNETES_VERSION}")
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if result.returncode:
        raise InstallError(_HELM_CHATTER.sub("", result.stderr).strip())
    return result.stdout


def merge_values(helm: Path, values: Json, options: Sequence[str]) -> Json:
    """What Helm makes of both, without the chart's defaults. A chart that has none prints it."""
    with tempfile.TemporaryDirectory() as name:
        chart = Path(name)
        (chart / "templates").mkdir()
        (chart / "Chart.yaml").write_text("{apiVersion: v2, name: values, version: 1.0.0}")
        (chart / "templates/values.yaml").write_text("values: {{ toJson .Values | quote }}")
        merged: Json = json.loads(parse(render(helm, values, options, chart))[0]["values"])
    return merged


def parse(text: str) -> list[Json]:
    return [body for body in yaml.safe_load_all(text) if body]


def shipped_contents() -> list[Json]:
    """Objects of Forestay's own kinds. No chart can hold them, as the kinds exist only once it runs."""
    return parse((MANIFESTS / "admin-policy.yaml").read_text())
