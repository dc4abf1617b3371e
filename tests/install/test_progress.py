import asyncio

import pytest
import typer

from forestay.cli.client.failures import Exit, reported
from forestay.install.progress import wait_until


def test_a_wait_that_runs_out_ends_the_command_with_a_no_and_advice(capsys):
    async def lacking():
        return "1 of 2 pods are available"

    with pytest.raises(typer.Exit) as ending, reported():
        asyncio.run(wait_until(lacking, 0, "Look at the pods."))
    assert ending.value.exit_code == Exit.NO
    assert "1 of 2 pods are available\nLook at the pods." in capsys.readouterr().err
