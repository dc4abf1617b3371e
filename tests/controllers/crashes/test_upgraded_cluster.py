"""The controller comes back to a cluster that an earlier revision no longer fits."""

import pytest

from tests.controllers.application.charts import CHART, chart
from tests.controllers.crashes.mortal import reports
from tests.support.applications import config_map
from tests.support.waiting import eventually_async

pytestmark = [pytest.mark.exclusive, pytest.mark.long]


async def test_a_rollback_by_hand_to_an_incompatible_chart_is_refused(controllers, apps, repository):
    repository.commit(chart(config_map("main", colour="{{ .Values.colour }}"), values={"colour": "red"}))
    app = apps.create(source=CHART, automated=True)
    await eventually_async(reports(app, "Synced"))
    app.patch(source={"chart": {"inlineValues": {"colour": "blue"}}})
    await eventually_async(lambda: app.history() == [(2, "Good"), (1, "Good")])
    await controllers.outgrow(app, 1)

    assert app.call("rollback").status == 200
    refusal = await eventually_async(lambda: app.status.get("lastRequest", {}).get("refusal"))
    assert 'the chart shop 1.0.0 needs kubeVersion "<1.20.0"' in refusal
    assert (apps.live("configmaps", "main")["data"], len(app.history())) == ({"colour": "blue"}, 2)
    assert "held" not in app.status
