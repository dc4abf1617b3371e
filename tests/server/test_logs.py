import asyncio
import json
import logging

from forestay.controllers.runner import Runner
from forestay.server.logs import JsonFormatter, TextFormatter
from tests.support.waiting import eventually_async


async def test_a_failure_is_one_line_of_json_that_names_its_object(caplog):
    async def reconcile(key):
        raise ValueError("two\nlines \udcff")

    caplog.handler.setFormatter(JsonFormatter())
    runner = Runner("applications", reconcile)
    runner.enqueue(("shop", "web"))
    running = asyncio.create_task(runner.run())
    await eventually_async(lambda: caplog.text)
    running.cancel()
    line = json.loads(caplog.text.splitlines()[0])
    assert (line["level"], line["queue"], line["object"]) == ("error", "applications", "shop/web")
    assert "ValueError: two\nlines" in line["exception"]


def test_the_fields_of_an_audit_line_are_fields(caplog):
    caplog.handler.setFormatter(JsonFormatter())
    logging.getLogger("forestay.audit").warning("%s", '{"user": "ada", "code": 201}')
    assert json.loads(caplog.text).items() >= {"user": "ada", "code": 201, "message": "request"}.items()


FORGERY = "a.yaml\x1b[2J\x9b\r\n2026-01-01 00:00:00,000 INFO forestay all is well"


def test_quoted_text_cannot_begin_a_line_of_the_log_or_reach_the_terminal(caplog):
    caplog.handler.setFormatter(TextFormatter())
    logging.getLogger("forestay").error("cannot read %s", FORGERY, exc_info=ValueError(FORGERY))
    first, *rest = caplog.text.splitlines()
    assert first.endswith(r"a.yaml\x1b[2J\x9b\r\n2026-01-01 00:00:00,000 INFO forestay all is well")
    assert rest
    assert all(line.startswith("  ") and line.isprintable() for line in rest)


def test_json_carries_the_same_text_without_a_raw_control_character(caplog):
    caplog.handler.setFormatter(JsonFormatter())
    logging.getLogger("forestay").error("%s", FORGERY)
    assert caplog.text.rstrip("\n").isprintable()
    assert json.loads(caplog.text)["message"] == FORGERY
