import re
import shutil
import tomllib
from pathlib import Path

import aiohttp
import pytest
import yaml
from typer.testing import CliRunner

from forestay.cli.main import app
from forestay.delivery.runtime.remote_role import REMOTE_DEPLOYER_ROLE
from forestay.dev.settings import free_ports
from forestay.install import chart, plain
from forestay.install.errors import InstallError
from forestay.install.uninstalling import is_installed_etcd, is_own_binding
from forestay.storage.errors import Full
from tests.storage.servers import EtcdServers, Raw


@pytest.fixture
def rendered(tools):
    def render(*assignments):
        text = chart.render(
            tools / "helm", {"image": "a.example/b:1"}, [f"--set={each}" for each in assignments]
        )
        return {(body["kind"], body["metadata"]["name"]): body for body in chart.parse(text)}

    return render


def pods(objects):
    return {
        name: body["spec"]["template"]["spec"]
        for (_, name), body in objects.items()
        if "template" in body.get("spec", {})
    }


def leaves(values, prefix=""):
    for name, value in values.items():
        if isinstance(value, dict) and value and name != "resources":
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


DEFAULTS = dict(leaves(yaml.safe_load((chart.CHART / "values.yaml").read_text())))


def test_the_plain_yaml_is_current(tools):
    for file, text in plain.plain_files(tools / "helm").items():
        assert file.read_text() == text, "run `make generate`"


def test_the_namespaces_are_apart_from_the_plain_yaml_and_no_tool_deletes_them(rendered):
    namespaces, rest = (chart.parse(file.read_text()) for file in (chart.PLAIN_NAMESPACES, chart.PLAIN))
    assert {(body["kind"], body["metadata"]["name"]) for body in namespaces + rest} == set(rendered())
    assert not {body["kind"] for body in rest} & {"Namespace", "Secret", "PersistentVolumeClaim"}
    assert [body["metadata"]["annotations"] for body in namespaces] == 2 * [
        {
            "helm.sh/resource-policy": "keep",
            "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            "kustomize.toolkit.fluxcd.io/prune": "disabled",
        }
    ]


def test_an_upgrade_can_reuse_the_values_of_the_first_release(tools, tmp_path):
    """With --reuse-values, Helm puts the installed chart's defaults in place of the new chart's."""
    copy = shutil.copytree(chart.CHART, tmp_path / "chart")
    shutil.copy(Path(__file__).with_name("values_of_first_release.yaml"), copy / "values.yaml")

    def render(**values):
        return chart.render(tools / "helm", {"image": "a.example/b:1"} | values, chart=copy)

    text = render()
    assert "enforce: restricted" in text and "CronJob" not in text
    assert set(re.findall(r"--port=(\d+)", text)) == {"8443"}
    assert "10250" not in text and "<no value>" not in text
    with_backups = render(backup={"schedule": "0 3 * * *", "claimName": "backups"})
    assert f"--keep={DEFAULTS['backup.keep']}\n" in with_backups


def test_the_chart_has_the_version_of_the_package(pytestconfig):
    version = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]["version"]
    described = yaml.safe_load((chart.CHART / "Chart.yaml").read_text())
    assert (
        described["version"]
        == described["appVersion"]
        == plain.PLACEHOLDER_IMAGE.partition(":")[2]
        == version
    )


def test_every_pod_is_confined_probed_and_sized_and_no_secret_is_shipped(rendered):
    objects = rendered()
    assert len(pods(objects)) == 4 and not [name for kind, name in objects if kind == "Secret"]
    for pod in pods(objects).values():
        [container] = pod["containers"]
        assert (
            pod["securityContext"]["runAsNonRoot"] and container["securityContext"]["readOnlyRootFilesystem"]
        )
        assert (
            container["readinessProbe"] and container["livenessProbe"] and container["resources"]["requests"]
        )
    for name in ("forestay-api", "forestay-controllers", "forestay-setup"):
        body = objects["Deployment", name]
        assert body["metadata"]["labels"]["forestay.dev/module"] == "forestay"
        assert body["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
        assert body["spec"]["progressDeadlineSeconds"] == 300


@pytest.mark.parametrize("name", DEFAULTS)
def test_every_value_changes_something_and_is_in_the_manual(rendered, pytestconfig, name):
    last, default = name.rpartition(".")[2], DEFAULTS[name]
    other = {
        "members": f"{name}=1",
        "servers": f"{name}={{https://a:1}}",
        "addresses": f"{name}={{a,b,c}}",
        "exemptNamespaces": f"{name}={{a}}",
        "skipWebhooks": f"{name}={{a/b}}",
        "podUser": f"{name}=assigned",
        "hostNetwork": f"{name}=true,api.port=10251",
        "extraArgs": f"{name}={{--a}}",
        "resources": f"{name}.limits.memory=1Gi",
        "nodeSelector": f"{name}.a=b",
    }.get(last)
    if not other and isinstance(default, list):
        other = f"{name}[0].name=a"
    elif not other and isinstance(default, bool | int):
        other = f"{name}={str(not default).lower() if isinstance(default, bool) else default + 1}"
    base = ["backup.schedule=@daily,backup.claimName=a"] if name.startswith("backup.") else []
    assert rendered(*base, other or f"{name}=1{default or 'x'}") != rendered(*base)
    assert re.search(rf"[`.]{last}`", (pytestconfig.rootpath / "docs/install.md").read_text())


def test_with_an_etcd_of_the_users_none_is_installed_and_no_certificate_is_made_for_it(rendered):
    objects = rendered("etcd.servers={https://a:1,https://b:2}")
    assert not [name for _, name in objects if "etcd" in name]
    arguments = {name: pod["containers"][0]["args"] for name, pod in pods(objects).items()}
    assert "--etcd-servers=https://a:1,https://b:2" in arguments["forestay-api"]
    assert "--leave=etcd-certificates" in arguments["forestay-setup"]


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("etcd.members=1", True),
        ("etcd.members=3", True),
        ("etcd.servers={https://forestay-etcd-0.example.com:2379}", False),
        ("etcd.servers={https://forestay-etcd-0.forestay-etcd.databases.svc:2379}", False),
    ],
)
def test_uninstall_tells_the_installed_etcd_from_one_whose_key_must_stay(rendered, assignment, expected):
    servers = rendered(assignment)["ConfigMap", "forestay-store-access"]["data"]["etcdServers"]
    assert is_installed_etcd(servers) is expected


def test_uninstall_takes_only_the_bindings_of_a_role_that_it_removes(rendered):
    for role in ("forestay-deployer", REMOTE_DEPLOYER_ROLE):
        assert is_own_binding({"roleRef": {"name": role}}) == (("ClusterRole", role) in rendered())


@pytest.mark.parametrize(("servers", "is_awaited"), [([], True), (["etcd.servers={https://a:1}"], False)])
def test_setup_waits_for_a_supplied_server_certificate_only_if_etcd_is_installed(
    rendered, servers, is_awaited
):
    (container,) = pods(rendered("supplied.etcdCertificates=true", *servers))["forestay-setup"]["containers"]
    assert "--leave=etcd-certificates" in container["args"]
    assert ("--runs-etcd" in container["args"]) is is_awaited
    assert CliRunner().invoke(app, [*container["args"], "--help"]).exit_code == 0


def test_setup_has_no_right_to_what_the_user_supplies(rendered):
    def names(*assignments):
        rules = rendered(*assignments)["Role", "forestay-setup"]["rules"]
        return {name for rule in rules for name in rule.get("resourceNames", ())}

    assert names() - names("supplied.recordKey=true") == {"forestay-record-key"}
    assert names() - names("supplied.etcdCertificates=true") == {"forestay-etcd"}
    assert names() - names("etcd.servers={https://a:1}") == {"forestay-etcd"}


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("image=", "^image is not set; build one with"),
        ("etcd.members=2,api.replica=3", "(?s)(?=.*members)(?=.*replica')"),
        ("etcd.servers={http://a:1}", "servers"),
        ("etcd.addresses={a}", "^etcd.addresses has 1 entries; give one for each of the 3"),
        ("api.hostNetwork=true", "^with api.hostNetwork, port 10250 is the kubelet's"),
        ("api.port=443", "port"),
        ("skipWebhooks={warden.example.com}", "skipWebhooks"),
        ("certificates.lifetime=90d", "lifetime"),
    ],
)
def test_a_wrong_value_is_named(rendered, assignment, expected):
    with pytest.raises(InstallError, match=expected):
        rendered(assignment)


@pytest.mark.parametrize(
    ("options", "is_fixed"),
    [
        ([], True),
        (["--set=podUser=assigned"], False),
        (["--api-versions=security.openshift.io/v1"], False),
        (["--api-versions=security.openshift.io/v1", "--set=podUser=fixed"], True),
    ],
)
def test_pods_ask_for_a_user_and_groups_unless_the_cluster_assigns_them(tools, options, is_fixed):
    text = chart.render(tools / "helm", {"image": "a.example/b:1"}, options)
    counts = {text.count(f"{field}:") for field in ("runAsUser", "runAsGroup", "fsGroup")}
    assert counts == {text.count("runAsNonRoot:") if is_fixed else 0}
    assert ("/etc/passwd" in text) is not is_fixed


@pytest.mark.parametrize(
    ("assignments", "port", "level"),
    [([], 10250, "restricted"), (["api.hostNetwork=true,api.port=9443"], 9443, "privileged")],
)
def test_the_api_listens_on_its_port_and_reaches_etcd_from_either_network(rendered, assignments, port, level):
    objects, on_host = rendered(*assignments), level == "privileged"
    [container] = pods(objects)["forestay-api"]["containers"]
    assert f"--port={port}" in container["args"]
    assert container["ports"] == [{"name": "https", "containerPort": port}]
    assert [name for name, pod in pods(objects).items() if pod.get("hostNetwork")] == [
        "forestay-api"
    ] * on_host
    assert level in objects["Namespace", "forestay-system"]["metadata"]["labels"].values()
    from_anywhere = {"ports": [{"port": 2379}]}
    assert (from_anywhere in objects["NetworkPolicy", "forestay-etcd"]["spec"]["ingress"]) is on_host


def test_only_given_values_are_remembered_and_later_ones_win(tools):
    earlier = {"etcd": {"members": 1, "quotaBytes": 8589934592}, "image": "a:1"}
    merged = chart.merge_values(tools / "helm", earlier, ["--set=etcd.storageSize=9Gi,image=a:2"])
    assert merged == {"etcd": {"members": 1, "quotaBytes": 8589934592, "storageSize": "9Gi"}, "image": "a:2"}


@pytest.mark.parametrize(
    ("option", "file"), [("--print", chart.PLAIN), ("--print-namespaces", chart.PLAIN_NAMESPACES)]
)
def test_print_needs_no_cluster(tools, option, file):
    environment = {"PATH": str(tools), "KUBECONFIG": "/absent"}
    result = CliRunner().invoke(app, ["install", option, "--image", plain.PLACEHOLDER_IMAGE], env=environment)
    assert chart.parse(result.stdout) == chart.parse(file.read_text())


async def test_a_full_etcd_passes_its_probes(rendered, tools, tmp_path):
    [container] = pods(rendered())["forestay-etcd"]["containers"]
    [port] = free_ports(1)
    flags = {"quota-backend-bytes": 100_000, "listen-metrics-urls": f"http://127.0.0.1:{port}"}
    with EtcdServers(tmp_path, tools, extra_flags=flags) as servers:
        raw = Raw(servers.settings)
        with pytest.raises(Full):
            await raw.put(b"large", b"x" * 200_000)
        await raw.etcd.close()
        paths = [
            "/health",
            *(container[probe]["httpGet"]["path"] for probe in ("readinessProbe", "livenessProbe")),
        ]
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session:
            assert [(await session.get(path)).status for path in paths] == [503, 200, 200]


def test_the_controllers_may_write_the_records_of_images_and_the_api_may_watch_them(tools):
    """The local cluster runs both roles as one user, so no other test sees a right on the wrong account."""
    parsed = chart.parse(chart.render(tools / "helm", {"image": "a.example/b:1"}, []))
    here = [each for each in parsed if each["metadata"].get("namespace") in (None, "forestay-system")]
    rules = {(each["kind"], each["metadata"]["name"]): each.get("rules") for each in here}

    def verbs(account):
        return {
            verb
            for binding in here
            if any(each["name"] == account for each in binding.get("subjects", ()))
            for rule in rules.get((binding["roleRef"]["kind"], binding["roleRef"]["name"])) or ()
            if {"", "*"} & {*rule["apiGroups"]} and {"configmaps", "*"} & {*rule["resources"]}
            if "resourceNames" not in rule
            for verb in rule["verbs"]
        }

    assert verbs("forestay-api") == {"get", "list", "watch", "create"}  # it creates the store's ConfigMap
    assert verbs("forestay-controllers") == {"get", "list", "watch", "create", "update", "delete"}
