"""Evaluate CEL in a worker process, under limits on processor time and memory.

The runtime cannot be interrupted and has no cost accounting, so only a process can bound it. Nor can it
wait: an expression that needs the authorizer comes back with its question, and runs again with the answer.
"""

import asyncio
import re
import signal
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import orjson

from forestay.admission.cel.scope import Failure, Outcome, Scope, Verdict
from forestay.api.errors import StatusError, unavailable
from forestay.api.limits import Limits
from forestay.kube.client import Cluster
from forestay.kube.offload import Arguments, Result, WorkerDied, offload

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_MOST_CHECKS = 64
# A review adds this to the authorizer's own error. Inside kube-apiserver, CEL never sees it.
_IGNORED_SELECTOR = re.compile(r"(; )?spec\.resourceAttributes\.\w+Selector ignored due to parse error")


class TooCostly(Exception):
    """The expressions have used up their processor time or memory."""


class Evaluator:
    def __init__(self, cluster: Cluster, limits: Limits) -> None:
        self._cluster = cluster
        self._limits = limits

    async def test(self, expressions: Sequence[str], scope: Scope) -> list[bool | Failure]:
        return [
            result if isinstance(result, bool | Failure) else Failure(f"expression '{text}' is not a boolean")
            for text, result in zip(expressions, await self.evaluate(expressions, scope), strict=True)
        ]

    async def evaluate(self, expressions: Sequence[str], scope: Scope) -> list[Any]:
        """A JSON value or a Failure for each expression. A fault that is not theirs raises a 503."""
        if not expressions:
            return []
        verdicts: dict[str, Verdict] = {}
        while True:
            results, questions = await self._run(expressions, scope, verdicts)
            if not questions:
                return results
            if len(verdicts) + len(questions) > _MOST_CHECKS:
                return [Failure(f"the expressions make over {_MOST_CHECKS} authorizer checks")] * len(results)
            verdicts |= zip(questions, await asyncio.gather(*map(self._ask, questions)), strict=True)

    async def _run(self, expressions: Sequence[str], scope: Scope, verdicts: dict[str, Verdict]) -> Outcome:
        try:
            return await within_limits(self._limits, _run, expressions, scope, verdicts)
        except TooCostly as error:
            return Outcome([Failure(str(error))] * len(expressions), [])

    async def _ask(self, question: str) -> Verdict:
        spec = orjson.loads(question)
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
        try:
            status = (await self._cluster.request("POST", _REVIEWS, review))["status"]
        except StatusError as error:
            if error.code in (400, 422):
                return Verdict(False, error=error.message)
            raise unavailable(f"cannot ask the cluster's authorizer for a policy: {error}") from error
        problem = _IGNORED_SELECTOR.sub("", status.get("evaluationError", ""))
        return Verdict(status["allowed"], status.get("reason", ""), problem)


async def within_limits(
    limits: Limits, function: Callable[[*Arguments], Result], *args: *Arguments
) -> Result:
    """Call a function that runs CEL in a worker. A fault that is not the expressions' raises a 503."""
    try:
        return await offload(
            partial(_timed, limits.cel_seconds, partial(function, *args)),
            seconds=limits.admission_seconds,
            memory_bytes=limits.cel_memory_bytes,
        )
    except (WorkerDied, MemoryError):
        exceeded = f"{limits.describe('cel_seconds')} or {limits.describe('cel_memory_bytes')}"
        raise TooCostly(f"the expressions cost more than {exceeded}") from None
    except OSError as error:
        raise unavailable(f"cannot evaluate CEL now: {error}") from error


def _run(expressions: Sequence[str], scope: Scope, verdicts: dict[str, Verdict]) -> Outcome:
    from forestay.admission.cel.runtime import run

    return run(expressions, scope, verdicts)


def _timed(seconds: int, work: Callable[[], Result]) -> Result:
    import_module("forestay.admission.cel.runtime")  # loading the library is not the expressions' cost
    # The signal ends the process. It counts processor time, so a busy machine fails no policy.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
