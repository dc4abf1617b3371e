import os
import subprocess
import sys
import tomllib

import pytest

from forestay.cli.client.kinds import KINDS
from forestay.cli.command_reference import command_reference
from forestay.cli.kubectl import options_last
from forestay.cli.main import app, as_plugin, main
from forestay.cli.reference import COMMANDS_PAGE
from forestay.server.kinds import all_kinds
from tests.support.commands import SCRIPTS


def test_help_imports_nothing_slow():
    code = "import sys, forestay.cli.main; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"aiohttp", "pydantic", "hpack", "cryptography", "kubernetes_asyncio"} & {
        *imported.stdout.split()
    }


def test_it_runs_as_a_plugin_of_kubectl():
    shown = subprocess.run([SCRIPTS / "kubectl-forestay", "--help"], capture_output=True, text=True)
    assert "kubectl forestay" in shown.stdout
    offered = subprocess.run(
        [SCRIPTS / "kubectl_complete-forestay", "platform", "up"], capture_output=True, text=True
    )
    assert offered.stdout == "update\n:4\n"


def test_it_tells_its_version(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    shown = subprocess.run([SCRIPTS / "forestay", "--version"], capture_output=True, text=True, check=True)
    assert shown.stdout == f"forestay {project['version']}\n"


def test_the_shell_completes_options():
    asked = {"_FORESTAY_COMPLETE": "complete_bash", "COMP_WORDS": "forestay sync --over", "COMP_CWORD": "2"}
    offered = subprocess.run([SCRIPTS / "forestay"], env=os.environ | asked, capture_output=True, text=True)
    assert offered.stdout == "--override-hold\n"


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("-n shop --context=a platform status", "platform status -n shop --context=a"),
        ("-nshop get -o json", "get -nshop -o json"),
        ("-n=shop status -n=other -- web", "status --namespace=shop --namespace=other -- web"),
        ("--help", "--help"),
    ],
)
def test_connection_options_may_come_first(given, meant):
    assert options_last(given.split()) == meant.split()


def test_the_commands_know_every_kind():
    typed = {kind.name: (kind.plural, kind.short_names[0], kind.namespaced) for kind in KINDS}
    assert typed == {kind.name: (kind.plural, kind.short_name, kind.namespaced) for kind in all_kinds()}


def test_the_command_reference_is_current(pytestconfig):
    page = command_reference(app)
    assert "\n## forestay platform update\n" in page
    assert "| `--timeout DURATION` | `10m` | How long --wait waits. |" in page
    assert (pytestconfig.rootpath / COMMANDS_PAGE).read_text() == page, "run make generate"


@pytest.mark.parametrize("entry", [main, as_plugin])
def test_a_crash_is_not_taken_for_a_difference(entry, monkeypatch, capsys):
    def crash(*arguments):
        raise ValueError("from a status: \x1b[2J")

    monkeypatch.setattr("forestay.cli.client.session.run", crash)
    monkeypatch.setattr(sys, "argv", ["forestay", "diff", "web"])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # typer replaces it
    with pytest.raises(SystemExit) as ended:
        entry()
    assert ended.value.code == 2
    assert "ValueError: from a status: \\x1b[2J" in capsys.readouterr().err
