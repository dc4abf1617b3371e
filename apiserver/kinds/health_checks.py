"""Refuse a health check whose expression could never work, in whichever kind it is written."""

from forestay.admission.cel.health_checks import faults
from forestay.admission.request import Request
from forestay.api.errors import forbidden
from forestay.api.health_checks import checks_in
from forestay.api.limits import Limits
from forestay.api.model import Kind
from forestay.api.policy import POLICY
from forestay.apiserver.strategy import Strategy


async def vet_health_checks(kind: Kind, request: Request, limits: Limits) -> None:
    checks = checks_in(request.object)
    if checks != checks_in(request.old_object) and (found := await faults(checks, limits)):
        raise forbidden(f'{kind.name} "{request.name}" is forbidden: {"; ".join(found)}')


class PolicyStrategy(Strategy):
    def __init__(self, limits: Limits) -> None:
        super().__init__(POLICY)
        self._limits = limits

    async def admit(self, request: Request) -> None:
        await vet_health_checks(self.kind, request, self._limits)
