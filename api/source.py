"""Where an Application's manifests come from."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from forestay.api.clouds import CloudIdentity, Provider, foreign_host, identity_conflicts
from forestay.api.errors import FieldError
from forestay.api.images import image_prefix
from forestay.api.locations import DIGEST, OCI_TAG, check_path, check_revision
from forestay.api.model import Json, Model
from forestay.api.names import EXACT_VERSION, NAME
from forestay.api.scalars import ObjectName, checked_by, matching
from forestay.api.source_options import Directory, Kustomize, VariableMap, VariablesFrom
from forestay.api.urls import is_oci, parse_url

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def _check_repo_url(url: str) -> None:
    location = parse_url(url)
    if is_oci(url) and not location.path.strip("/"):
        raise ValueError("must name a repository in the registry")


def _check_repository_url(url: str) -> None:
    if parse_url(url).scheme not in ("https", "http", "oci"):
        raise ValueError("must start with https:// or oci://")


def check_chart_ref(ref: str) -> None:
    if is_oci(ref):
        _check_repo_url(ref)
    elif len(ref) > 255 or ref.count("/") != 1 or not all(map(NAME.fullmatch, ref.split("/"))):
        raise ValueError("must be repo/chart or start with oci://")


def first_chart_url(repository: str, name: str) -> str:
    """What is fetched first for a chart, and so what a Policy judges."""
    return f"{repository.rstrip('/')}/{name if is_oci(repository) else 'index.yaml'}"


Revision = Annotated[str, checked_by(check_revision)]
RepositoryPath = Annotated[str, checked_by(check_path)]
ExactVersion = Annotated[str, matching(EXACT_VERSION.pattern, 128, 'one exact version, such as "1.2.3"')]
ReleaseName = Annotated[
    str,
    matching(
        rf"{_LABEL}(\.{_LABEL})*",
        53,
        "lower-case letters, digits, '-' and '.', with a letter or digit at each end",
    ),
]


def _forbidden(field: str, why: str) -> FieldError:
    return FieldError(field, f"Forbidden: {why}", "FieldValueForbidden")


def _required(field: str, why: str) -> FieldError:
    return FieldError(field, f"Required value: {why}", "FieldValueRequired")


def _names_in(items: Any) -> list[Any]:
    return (
        [item.get("name") if isinstance(item, dict) else None for item in items]
        if isinstance(items, list)
        else []
    )


def repeated_names(fields: Json, key: str) -> Iterator[FieldError]:
    seen = set()
    for index, name in enumerate(_names_in(fields.get(key))):
        if isinstance(name, str):
            if name in seen:
                yield FieldError(f"{key}[{index}].name", "Duplicate value", "FieldValueDuplicate")
            seen.add(name)


def unknown_repository(field: str, ref: Any, repositories: Any) -> Iterator[FieldError]:
    name = ref.partition("/")[0] if isinstance(ref, str) and ref.count("/") == 1 else ""
    if NAME.fullmatch(name) and name not in _names_in(repositories):
        yield FieldError(field, "Invalid value: the part before '/' must be the name of one of repositories")


def version_conflicts(fields: Json, is_folder: bool) -> Iterator[FieldError]:
    if is_folder and fields.get("version") is not None:
        yield _forbidden("version", "a chart in the repository has the version in its Chart.yaml")
    if not is_folder and fields.get("version") is None:
        yield _required("version", "a chart from a repository needs an exact version")


def _place_of_ref(chart: Any) -> Any:
    """The URL that a chart's `ref` leads to, from fields as they were written."""
    ref = chart.get("ref") if isinstance(chart, dict) else None
    if not isinstance(ref, str) or is_oci(ref):
        return ref
    name, repositories = ref.partition("/")[0], chart.get("repositories")
    names = _names_in(repositories)
    return repositories[names.index(name)].get("url") if name in names else None


def _names_files(kustomize: Any) -> bool:
    if not isinstance(kustomize, dict):
        return False
    patches = kustomize["patches"] if isinstance(kustomize.get("patches"), list) else []
    has_file = any(isinstance(patch, dict) and patch.get("path") for patch in patches)
    return has_file or bool(kustomize.get("components"))


class SecretRef(Model):
    """A Secret with `username` and `password`, `bearerToken`, a GitHub App, an SSH key, or a pull Secret.

    The keys are those that Flux uses. Its `ca.crt` adds a private CA.
    """

    name: ObjectName
    """The Secret's name, in the Application's namespace."""


class PublicRepository(Model):
    """A chart repository."""

    name: Annotated[
        str, matching(NAME.pattern, 128, "letters, digits, '.', '_' and '-', with a letter or digit first")
    ]
    """The name that `repo/chart` uses."""
    url: Annotated[str, checked_by(_check_repository_url)]
    """Where its `index.yaml` is, or an `oci://` prefix."""


class ChartRepository(PublicRepository):
    """A chart repository, for the chart itself or its dependencies."""

    secret_ref: SecretRef | None = None
    """Credentials for every chart under `url`."""
    provider: Provider | None = None
    """Sign in to this cloud by workload identity, in place of `secretRef`."""
    service_account_name: ObjectName | None = None
    """With `provider`, the ServiceAccount that signs in, in the Application's namespace."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        yield from identity_conflicts(fields)
        yield from foreign_host(fields.get("provider"), fields.get("url"))

    @property
    def sign_in(self) -> SecretRef | CloudIdentity | None:
        return _sign_in(self)


def _check_value_path(path: str) -> None:
    step = r"(\\.|[^\\.\[])+(\[[0-9]{1,4}\])*"
    if not re.fullmatch(rf"{step}(\.{step})*", path):
        raise ValueError("must be the path of a value, such as auth.users[0].password")


class ValuesFrom(Model):
    """Values in YAML, from an object in the Application's namespace."""

    kind: Literal["Secret", "ConfigMap"]
    """What holds the values. Those from a Secret are masked wherever they land."""
    name: ObjectName
    """The object's name."""
    key: Annotated[str, matching(r"[-._a-zA-Z0-9]+", 253, "letters, digits, '-', '_' and '.'")] = (
        "values.yaml"
    )
    """The key in its data."""
    optional: bool = False
    """Go on without it if the object or the key is missing."""
    target_path: Annotated[str, Field(max_length=250), checked_by(_check_value_path)] | None = None
    """The key holds one value, for this place, as with `helm --set`. It wins over `inlineValues` too."""


class Chart(Model):
    """One Helm chart."""

    path: RepositoryPath | None = None
    """The chart's folder, from the repository's root."""
    ref: Annotated[str, checked_by(check_chart_ref)] | None = None
    """`repo/chart` or `oci://...`, in place of `path`."""
    version: ExactVersion | None = None
    """The exact version. Required with `ref`."""
    digest: Annotated[str, matching(DIGEST.pattern, 135, "a digest, as in sha256:...")] | None = None
    """With `ref`, what that version must be: the digest of its OCI manifest, or else of its archive."""
    repositories: list[ChartRepository] = Field(default_factory=list)
    """The chart repositories that `ref` and dependencies name, and their credentials."""
    release: ReleaseName | None = None
    """The release's name. Default: the Application's name."""
    values: list[RepositoryPath] = Field(default_factory=list)
    """Values files in the repository. Later ones win."""
    values_from: list[ValuesFrom] = Field(default_factory=list)
    """Values that win over those of the files. Later ones win."""
    inline_values: Json = Field(default_factory=dict)
    """Values that win over all others."""
    drop_nulls: bool | None = None
    """A `null` in `inlineValues` leaves no key behind. Helm keeps one that has no default to remove."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        has_path, has_ref = fields.get("path") is not None, fields.get("ref") is not None
        if has_path and has_ref:
            yield _forbidden("ref", "set either path or ref")
        elif has_path or has_ref:
            yield from version_conflicts(fields, has_path)
        else:
            yield _required("path", "set either path or ref")
        if has_path and fields.get("digest") is not None:
            yield _forbidden("digest", "only a chart ref has one; pin a folder with revision")
        yield from repeated_names(fields, "repositories")
        yield from unknown_repository("ref", fields.get("ref"), fields.get("repositories"))


def _check_vault_address(url: str) -> None:
    if parse_url(url).scheme not in ("https", "http"):
        raise ValueError("must start with https://")


class Decryption(Model):
    """The keys for files that SOPS encrypted."""

    secret_ref: SecretRef | None = None
    """A Secret with age keys in `*.agekey`, OpenPGP keys in `*.asc`, or Flux's `sops.*` for a key service."""
    vault_address: Annotated[str, checked_by(_check_vault_address)] | None = None
    """The one Vault or OpenBao server that gets `sops.vault-token`. The Policies' `sources` must allow it."""
    provider: Provider | None = None
    """Use this cloud's key service, by workload identity."""
    service_account_name: ObjectName | None = None
    """With `provider`, the ServiceAccount that signs in, in the Application's namespace."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        yield from identity_conflicts(fields | {"secretRef": None})  # files may differ in their keys
        if fields.get("secretRef") is None:
            if fields.get("vaultAddress") is not None:
                yield _required("secretRef", "it holds the token for vaultAddress")
            elif fields.get("provider") is None:
                yield _required("secretRef", "set secretRef or provider")

    @property
    def identity(self) -> CloudIdentity | None:
        if self.provider and self.service_account_name:
            return CloudIdentity(self.provider, self.service_account_name)
        return None


class Source(Model):
    """A place in a Git repository or an OCI artifact, or a published chart."""

    repo_url: Annotated[str, checked_by(_check_repo_url)] | None = Field(None, alias="repoURL")
    """Git over HTTPS or SSH, or an `oci://` artifact. Not needed for a chart `ref` without values files."""
    revision: Revision | None = None
    """A branch, tag, commit or digest. Default: the remote's HEAD, or `latest`."""
    secret_ref: SecretRef | None = None
    """Credentials for `repoURL`, or without it for the chart `ref`."""
    provider: Provider | None = None
    """Sign in to this cloud by workload identity, in place of `secretRef`."""
    service_account_name: ObjectName | None = None
    """With `provider`, the ServiceAccount that signs in, in the Application's namespace."""
    path: RepositoryPath | None = None
    """A folder: built by Kustomize if it holds a kustomization, else read as YAML and JSON. Default: `.`."""
    chart: Chart | None = None
    """A Helm chart, in place of `path`."""
    release_file: RepositoryPath | None = None
    """A file that lists several charts, in place of `path`."""
    image_registry: Annotated[str, checked_by(image_prefix)] | None = None
    """Replaces the registry and path of every rendered image, and keeps its last name, tag and digest."""
    directory: Directory | None = None
    """Which files of a plain folder are read."""
    kustomize: Kustomize | None = None
    """Patches and other changes, to a kustomization, a plain folder or charts."""
    chart_repositories: list[ChartRepository] = Field(default_factory=list)
    """Credentials for the charts that kustomizations list under `helmCharts`."""
    variables: VariableMap | None = None
    """Values for `${NAME}` in manifests, or in a chart's values. Even an empty map turns substitution on."""
    variables_from: list[VariablesFrom] = Field(default_factory=list)
    """More variables. Later ones win, `variables` win over them, and the Cluster's over all."""
    decryption: Decryption | None = None
    """Decrypt the files that SOPS encrypted."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        for extra in [key for key in ("path", "chart", "releaseFile") if fields.get(key) is not None][1:]:
            yield _forbidden(extra, "set only one of path, chart and releaseFile")
        if fields.get("directory") is not None and (fields.get("chart") or fields.get("releaseFile")):
            yield _forbidden("directory", "it chooses among the files of path")
        if fields.get("chartRepositories") and (fields.get("chart") or fields.get("releaseFile")):
            yield _forbidden("chartRepositories", "it is for the kustomizations of path")
        yield from repeated_names(fields, "chartRepositories")
        url, revision, chart = fields.get("repoURL"), fields.get("revision"), fields.get("chart")
        yield from identity_conflicts(fields)
        yield from foreign_host(fields.get("provider"), url or _place_of_ref(chart))
        if url is None:
            if not isinstance(chart, dict) or chart.get("ref") is None or chart.get("values"):
                yield _required("repoURL", "only a chart ref without values files does without it")
            elif _names_files(fields.get("kustomize")):
                yield _required("repoURL", "the components and patch files of kustomize come from it")
            elif revision is not None:
                yield _forbidden("revision", "it is a revision of repoURL; a chart ref has a version")
        elif isinstance(url, str) and isinstance(revision, str):
            is_digest = DIGEST.fullmatch(revision)
            if is_oci(url) and not is_digest and not OCI_TAG.fullmatch(revision):
                yield FieldError("revision", "Invalid value: must be a tag or digest for an oci:// repoURL")
            if is_digest and not is_oci(url):
                yield FieldError(
                    "revision", "Invalid value: must be a branch, tag or commit for a Git repoURL"
                )

    @property
    def sign_in(self) -> SecretRef | CloudIdentity | None:
        return _sign_in(self)

    @property
    def has_variables(self) -> bool:
        return self.variables is not None or bool(self.variables_from)

    def urls(self) -> list[str]:
        """What is certain to be fetched. The files of a source may lead to more."""
        urls = [self.repo_url] if self.repo_url else []
        if self.chart and (ref := self.chart.ref):
            place, _, name = ref.rstrip("/").rpartition("/")
            named = [each.url for each in self.chart.repositories if each.name == place]
            urls += [first_chart_url(url, name) for url in ([place] if is_oci(ref) else named)]
        return urls

    def published_chart(self) -> tuple[str, str] | None:
        """The name and version of a chart `ref`, which are known without fetching it."""
        chart = self.chart
        if not (chart and chart.ref and chart.version):
            return None
        return chart.ref.rstrip("/").rpartition("/")[2], chart.version

    def references(self) -> set[tuple[str, str]]:
        """The kind and name of each object in the Application's namespace that a render reads."""
        chart = self.chart or Chart()
        found: set[tuple[str, str]] = {(entry.kind, entry.name) for entry in chart.values_from}
        found |= {(entry.kind, entry.name) for entry in self.variables_from}
        keys = (self.decryption.secret_ref, self.decryption.identity) if self.decryption else ()
        repositories = (*chart.repositories, *self.chart_repositories)
        for way in (self.sign_in, *keys, *(repository.sign_in for repository in repositories)):
            if isinstance(way, CloudIdentity):
                found.add(("ServiceAccount", way.account))
            elif way:
                found.add(("Secret", way.name))
        return found


def _sign_in(place: Source | ChartRepository) -> SecretRef | CloudIdentity | None:
    if place.provider and place.service_account_name:
        return CloudIdentity(place.provider, place.service_account_name)
    return place.secret_ref
