"""People who hold a built-in role in one namespace, and nothing else."""

import secrets

import pytest
import yaml

from tests.support.applications import API, App
from tests.support.repository import Repository
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"


def manifest(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def role_binding(namespace, role, name, kind="User"):
    return manifest(
        f"{RBAC}/v1",
        "RoleBinding",
        name,
        namespace,
        roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        subjects=[{"kind": kind, "name": name}],
    )


def chart(template, version="1.0.0"):
    return {
        "Chart.yaml": f"apiVersion: v2\nname: shop\nversion: {version}\n",
        "templates/all.yaml": template,
    }


def printed_blocks(message):
    """The `allow` and `grant` that a refusal offers for pasting."""
    return yaml.safe_load("\n".join(line for line in message.splitlines() if line.startswith("  ")))


class Person:
    """Stands in for the cluster, with the rights of one user."""

    def __init__(self, cluster, name):
        self._cluster, self.name = cluster, name

    def request(self, *arguments, user=None, **options):
        return self._cluster.request(*arguments, user=user or self.name, **options)

    def get(self, path, **options):
        __tracebackhide__ = True
        return self._cluster.get(path, user=self.name, **options)

    def can(self, verb, resource, namespace="", group=""):
        """What `kubectl auth can-i` asks."""
        resource, _, subresource = resource.partition("/")
        attributes = {
            "verb": verb,
            "group": group,
            "resource": resource,
            "subresource": subresource,
            "namespace": namespace,
        }
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return self.request("POST", path, {"spec": {"resourceAttributes": attributes}}).json["status"][
            "allowed"
        ]


class Tenant(Person):
    """The `admin` of one namespace, with a repository. Its Applications are read and called as this user."""

    def __init__(self, cluster, namespace, repository):
        super().__init__(cluster, f"admin-of-{namespace}")
        self.namespace, self.repository = namespace, repository
        self.commit = repository.commit
        self.deployer = Person(cluster, f"forestay:deployer:{namespace}")
        self.applications = f"{API}/namespaces/{namespace}/applications"
        self.colleague("admin")

    def colleague(self, role):
        person = Person(self._cluster, f"{role}-of-{self.namespace}")
        self._cluster.apply(role_binding(self.namespace, role, person.name))
        eventually(lambda: person.can("list", "applications", self.namespace, "forestay.dev"))
        return person

    def application(self, name="web", *, source=None, policy=None, **spec):
        spec["source"] = {"repoURL": self.repository.url, **(source or {})}
        spec["syncPolicy"] = {"automated": True, "stabilityWindow": "0s", **(policy or {})}
        return manifest("forestay.dev/v1alpha1", "Application", name, self.namespace, spec=spec)

    def try_create(self, name="web", **spec):
        return self.request("POST", self.applications, self.application(name, **spec))

    def create(self, name="web", **spec):
        response = self.try_create(name, **spec)
        assert response.status == 201, response
        return self.app(name)

    def app(self, name="web"):
        return App(self, self.namespace, name)

    def add(self, body):
        """Create an object of the core group by hand."""
        path = f"/api/v1/namespaces/{self.namespace}/{body['kind'].lower()}s"
        response = self.request("POST", path, body)
        assert response.status == 201, response

    def leave(self):
        for each in self._cluster.get(self.applications)["items"]:
            App(self._cluster, self.namespace, each["metadata"]["name"]).orphan()


@pytest.fixture
def tenant(cluster, namespace, repository):
    made = Tenant(cluster, namespace, repository)
    yield made
    made.leave()


@pytest.fixture
def elsewhere(cluster):
    """The name of a namespace that does not exist yet."""
    name = f"t-elsewhere-{secrets.token_hex(3)}"
    yield name
    cluster.request("DELETE", f"/api/v1/namespaces/{name}")


@pytest.fixture
def neighbour(cluster, elsewhere, tmp_path):
    cluster.apply(manifest("v1", "Namespace", elsewhere))
    made = Tenant(cluster, elsewhere, Repository(tmp_path / "neighbour"))
    yield made
    made.leave()
