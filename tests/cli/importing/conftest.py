import json
import os

import pytest
import yaml
from typer.testing import CliRunner

from forestay.cli.main import app
from tests.cli.importing.originals import URL


class Importing:
    """Runs `forestay import --checkout` on the test's repository."""

    def __init__(self, folder, repository):
        self.commit, self.out = repository.commit, repository.path / "forestay"
        self._folder, self._checkout = folder, repository.path

    def run(self, *flags, live=(), offline=True):
        arguments = ["import", "--checkout", self._checkout, "--repo-url", URL, *flags]
        if live:
            (self._folder / "live.yaml").write_text(yaml.safe_dump_all(live))
            arguments += ["-f", self._folder / "live.yaml"]
        arguments += ["--offline"] if offline else []
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    def rows(self, *flags, **options):
        """Writes the results, and gives each original's verdict and remarks by its kind and name."""
        result = self.run("--write", "-o", "json", *flags, **options)
        assert result.exit_code in (0, 1), result.output
        items = json.loads(result.stdout)["items"]
        return {each["original"]: (each["result"], " | ".join(each["remarks"])) for each in items}

    def spec(self, name, folder="applications"):
        return yaml.safe_load((self.out / folder / f"{name}.yaml").read_text())["spec"]

    def check(self, *files):
        """The results must pass `forestay check` under the Policies that came with them."""
        __tracebackhide__ = True
        arguments = ["check", "--checkout", self._checkout, "--policy", self.out / "policies"]
        for file in (self.out / "applications", *files):
            arguments += ["-f", file]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output


@pytest.fixture
def importing(tmp_path, repository, tools, monkeypatch):
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    return Importing(tmp_path, repository)
