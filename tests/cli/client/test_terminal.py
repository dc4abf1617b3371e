import json
import os
import pty
import subprocess
import sys
import unicodedata

import hypothesis.strategies as st
import pytest
from hypothesis import given

from forestay.api.text import escape_controls
from forestay.cli.client.options import Format
from forestay.cli.client.terminal import one_line, show, table


@given(st.text(st.characters(categories=["Cc", "Cs", "Zl", "Zp", "L"])))
def test_no_control_character_survives(text):
    left = {each for each in escape_controls(text) if unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp")}
    assert left <= {"\n", "\t"}
    assert len(one_line(text).splitlines()) <= 1


def test_escapes_are_spelled_out():
    assert escape_controls("a\x1b]0;title\x07\r\u202eé") == "a\\x1b]0;title\\x07\\r\\u202eé"


def test_a_cell_cannot_add_a_row(capsys):
    table(["NAME", "NOTE"], [["web", "fine\nother   Healthy"], ["database", ""]])
    assert capsys.readouterr().out == "NAME       NOTE\nweb        fine other   Healthy\ndatabase\n"


@pytest.mark.parametrize("output", Format)
def test_output_for_programs_is_safe_too(capsys, output):
    value = {"message": "\x1b[2J\x9b2J"}
    show(value, output)
    printed = capsys.readouterr().out
    assert escape_controls(printed) == printed
    assert output is Format.YAML or json.loads(printed) == value


@pytest.mark.parametrize(("no_color", "expected"), [("", b"\x1b[32mok\x1b[0m\r\n"), ("1", b"ok\r\n")])
def test_only_a_terminal_gets_colour(no_color, expected):
    command = [sys.executable, "-c", "from forestay.cli.client.terminal import *; say(Styled('ok', 'green'))"]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    reader, writer = pty.openpty()
    subprocess.run(command, stdout=writer, env=environment, check=True)
    assert os.read(reader, 100) == expected
    os.close(reader)
    os.close(writer)
    assert subprocess.run(command, capture_output=True, env=environment).stdout == b"ok\n"


def test_a_table_keeps_the_indent_of_a_tree(capsys):
    table((), [["└─ Deployment/web"], ["   └─ Pod/web-1"]])
    assert capsys.readouterr().out.splitlines()[1] == "   └─ Pod/web-1"
