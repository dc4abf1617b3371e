from tests.controllers.application.deleting import wide
from tests.controllers.application.tenants import elsewhere, neighbour, tenant
from tests.support.applications import apps
from tests.support.policies import policies

__all__ = ["apps", "elsewhere", "neighbour", "policies", "tenant", "wide"]
