import subprocess
import sys

PROGRAM = """
import sys
from forestay.kube.library import load_credential_readers
load_credential_readers()
from kubernetes_asyncio import client, config
assert config.load_kube_config and client.Configuration().verify_ssl
assert not [name for name in sys.modules if ".client.models." in name or ".client.api." in name]
from kubernetes_asyncio import watch
assert watch.Watch and client.CoreV1Api and client.V1Pod is client.models.V1Pod
"""


def test_credentials_load_without_the_generated_code_which_still_comes_when_it_is_used():
    assert subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr == ""
