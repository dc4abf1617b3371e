import asyncio
import base64
import json
import os
import socket
import subprocess

import pytest
import yaml

from forestay.cli.client.failures import CommandError
from forestay.cli.client.session import connect
from forestay.kube.kubeconfig import KubeconfigError, load
from tests.support.commands import error_of, invoke


def write(path, name, server, current=None, user=None, cluster=None, **context):
    config = {
        "current-context": name if current is None else current,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
        "clusters": [{"name": name, "cluster": {"server": server, **(cluster or {})}}],
        "users": [{"name": name, "user": user or {}}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(config))
    return path


def test_a_list_of_files_is_merged_as_kubectl_does(tmp_path, tools):
    files = [
        tmp_path / "absent",
        write(tmp_path / "a", "a", "https://a.invalid", current=""),
        write(tmp_path / "b", "b", "https://b.invalid", namespace="shop"),
        write(tmp_path / "c", "b", "https://c.invalid", current="a"),
    ]
    environment = {"KUBECONFIG": os.pathsep.join(map(str, files)), "HOME": str(tmp_path)}
    view = subprocess.run(
        [tools / "kubectl", "config", "view", "--minify", "-ojson"], env=environment, capture_output=True
    )
    choice = load(None, None, environment)
    assert choice.server == json.loads(view.stdout)["clusters"][0]["cluster"]["server"] == "https://b.invalid"
    assert choice.namespace == "shop"
    assert load(None, "a", environment).namespace == "default"
    assert load(files[3], "b", environment).server == "https://c.invalid"
    with pytest.raises(KubeconfigError, match=r'no context "z"\. It has: a, b'):
        load(None, "z", environment)


def test_paths_start_at_their_file(tmp_path):
    user = {"tokenFile": "token", "exec": {"command": "./login"}}
    write(tmp_path / ".kube/config", "a", "https://a.invalid", user=user)
    chosen = load(None, None, {"HOME": str(tmp_path)}).user
    assert chosen == {"tokenFile": f"{tmp_path}/.kube/token", "exec": {"command": f"{tmp_path}/.kube/login"}}


@pytest.mark.parametrize(
    "text", ["token: [hunter2", "- hunter2", "users: [hunter2]", "users: [{name: a, user: hunter2}]"]
)
def test_a_broken_file_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    line = error_of(invoke("get", kubeconfig=tmp_path / "config", code=2))
    assert line.startswith(f"{tmp_path}/config is not a kubeconfig")
    assert "hunter2" not in line


def test_no_cluster_gives_one_line(tmp_path):
    absent = tmp_path / "absent"
    assert error_of(invoke("get", kubeconfig=absent, code=2)).startswith("there is no kubeconfig.")
    assert "No such file" in error_of(invoke("get", "--kubeconfig", absent, kubeconfig=absent, code=2))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        config = write(tmp_path / "config", "a", server)
        for command in (["get"], ["status", "web"], ["platform", "check"], ["console"], ["doctor"]):
            line = error_of(invoke(*command, kubeconfig=config, code=2))
            assert line.startswith(f"cannot reach the cluster at {server}: ")
        for user, expected in (
            (
                {"exec": {"command": "no-such-login", "installHint": "Get\nit."}},
                "cannot run: No such file or directory. Get it.",
            ),
            ({"exec": {"command": "false"}}, "failed with exit code 1."),
            ({"exec": {"command": "true"}}, "printed no ExecCredential."),
            ({"client-certificate-data": "bm8=", "client-key-data": "bm8="}, "cannot be read"),
        ):
            assert expected in error_of(
                invoke("get", kubeconfig=write(config, "a", server, user=user), code=2)
            )


def test_each_way_to_log_in(kubernetes, namespace, tmp_path):
    admin = yaml.safe_load(kubernetes.kubeconfig.read_text())
    cluster, keys = admin["clusters"][0]["cluster"], admin["users"][0]["user"]
    token = kubernetes.kubectl("-n", namespace, "create", "token", "default").stdout.strip()
    account = f"system:serviceaccount:{namespace}:default"

    async def names(user):
        config = write(tmp_path / "config", "a", cluster["server"], user=user, cluster=cluster)
        async with connect(config, None) as session:
            review = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
            answers = [await session.cluster.request("POST", review, {}) for _ in range(2)]
            return answers[-1]["status"]["userInfo"]["username"]

    def plugin(**status):
        (tmp_path / "runs").write_text("")
        script = f'echo "$KUBERNETES_EXEC_INFO" >> {tmp_path}/runs; printf %s "$ANSWER"'
        answer = {"name": "ANSWER", "value": json.dumps({"status": status})}
        return {
            "exec": {"command": "sh", "args": ["-c", script], "env": [answer], "provideClusterInfo": True}
        }

    def runs():
        return [json.loads(line) for line in (tmp_path / "runs").read_text().splitlines()]

    (tmp_path / "token").write_text(token + "\n")
    assert asyncio.run(names({"tokenFile": "token"})) == account
    assert asyncio.run(names(keys | {"as": "someone"})) == "someone"
    assert asyncio.run(names(plugin(token=token))) == account
    assert [each["spec"]["cluster"]["server"] for each in runs()] == [cluster["server"]]
    assert asyncio.run(names(plugin(token=token, expirationTimestamp="2001-01-01T00:00:00Z"))) == account
    assert len(runs()) > 1
    pem = {name: base64.b64decode(keys[f"client-{name}-data"]).decode() for name in ("certificate", "key")}
    issued = plugin(clientCertificateData=pem["certificate"], clientKeyData=pem["key"])
    assert asyncio.run(names(issued)) == asyncio.run(names(keys))
    with pytest.raises(CommandError, match="does not accept your credentials"):
        asyncio.run(names({"token": "wrong"}))


@pytest.mark.parametrize(
    ("server", "user", "problem"),
    [
        ("https://[127.0.0.1", "{}", "is not an address"),
        ("127.0.0.1:99999", "{}", "is not an address"),
        ("https://127.0.0.1", "{as-groups: 3}", "must be a list"),
        ("https://127.0.0.1", "{as-groups: [a, b]}", "several groups"),
        ("https://127.0.0.1", "{client-key-data: 'a!'}", "client-key-data: must be base64"),
    ],
)
def test_a_malformed_entry_is_named(tmp_path, server, user, problem):
    path = tmp_path / "config"
    path.write_text(
        "contexts: [{name: a, context: {cluster: a, user: a}}]\n"
        f"clusters: [{{name: a, cluster: {{server: '{server}'}}}}]\nusers: [{{name: a, user: {user}}}]"
    )
    with pytest.raises(KubeconfigError, match=problem):
        load(path, "a", {})
