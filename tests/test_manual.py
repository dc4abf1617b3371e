"""The manual's links lead somewhere, and its examples are ones that the product accepts."""

import re
import textwrap
from pathlib import Path

import pytest
import typer
import yaml

from forestay.api.names import API_VERSION
from forestay.cli.check.validity import as_stored
from forestay.cli.main import app
from forestay.server.kinds import all_kinds

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
KINDS = {kind.name: kind for kind in all_kinds()}
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def blocks(*languages):
    for page in PAGES:
        for language, text in BLOCK.findall(page.read_text()):
            if language in languages:
                yield page.name, textwrap.dedent(text)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_its_heading():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_every_example_object_is_valid():
    examples = [(page, each) for page, text in blocks("yaml") for each in yaml.safe_load_all(text)]
    for page, text in blocks("sh"):
        for _, written in re.findall(r"<<(\w+)\n(.*?)^\1$", text, re.DOTALL | re.MULTILINE):
            examples.append((page, yaml.safe_load(written.replace("$PWD", "/repository"))))
    checked = set()
    for page, example in examples:
        if list(example) == ["source"]:
            head = {"apiVersion": API_VERSION, "kind": "Application", "metadata": {"name": "example"}}
            example = head | {"spec": example}
        if example.get("apiVersion") == API_VERSION:
            try:
                as_stored(KINDS[example["kind"]], example, "default")
            except ValueError as error:
                pytest.fail(f"{page}: {error}")
            checked.add(example["kind"])
    assert checked == set(KINDS)


def test_every_example_command_and_option_exists():
    root = typer.main.get_command(app)
    calls = [
        (page, call.split())
        for page, text in blocks("sh", "console")
        for call in re.findall(r"(?:^|\$ |\$\()forestay ([^\n#;|)>]*)", text, re.MULTILINE)
    ]
    assert calls
    unknown = []
    for page, words in calls:
        command = root
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            assert words[0] in command.commands, page
            command = command.commands[words.pop(0)]
        known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        given = [word.strip("[]").partition("=")[0] for word in words]
        unknown += [f"{page}: {word}" for word in given if word.startswith("-") and word not in known]
    assert unknown == []
