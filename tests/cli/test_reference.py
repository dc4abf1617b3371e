from dataclasses import replace

from forestay.api.application import APPLICATION
from forestay.cli.reference import PAGE, reference
from forestay.server.kinds import all_kinds
from tests.apiserver.fields.sample import Widget

WIDGET = replace(APPLICATION, name="Widget", plural="widgets", model=Widget)


def test_a_row_gives_a_fields_type_default_and_description():
    lines = reference([WIDGET]).splitlines()
    assert "| `pace.retries` | integer ≥ 0 < 10 | `3` | How often to try, at most. |" in lines
    assert "| `ports` | list keyed by `number`, `protocol` |  | A keyed list. |" in lines
    assert "| `ports[].number` | integer | *required* | Its number. |" in lines
    assert "| `ports[].protocol` | `TCP`, `UDP` | `TCP` | Its protocol. |" in lines
    assert "| `values` | any object |  | Free-form values. |" in lines


def test_an_object_is_listed_once():
    page = reference([WIDGET])
    assert "| `paces` | map of object |  | Paces by name. Fields as in Widget `spec.pace`. |" in page
    assert page.count("How often to try") == 1


def test_every_kind_is_found_and_has_a_section():
    kinds = all_kinds()
    assert APPLICATION in kinds
    page = reference(kinds)
    assert all(f"\n## {kind.name}\n" in page for kind in kinds)


def test_the_page_is_current(pytestconfig):
    written = (pytestconfig.rootpath / PAGE).read_text()
    assert written == reference(all_kinds()), "run python -m forestay.cli.reference"
