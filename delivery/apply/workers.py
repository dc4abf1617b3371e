"""The components that do one unit's work in the cluster, built together since they depend on each other."""

from forestay.delivery.apply.hooks import Hooks
from forestay.delivery.apply.writer import Writer
from forestay.delivery.prune.app_sets import AppSet
from forestay.delivery.prune.pruner import Pruner
from forestay.delivery.runtime.session import Session
from forestay.delivery.survey.content_checks import Checks
from forestay.delivery.survey.dry_runs import Survey
from forestay.delivery.survey.monitor import Monitor


class Workers:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.checks = Checks(session)
        self.survey = Survey(session)
        self.monitor = Monitor(session, self.survey)
        self.app_set = AppSet(session)
        self.pruner = Pruner(session, self.survey, self.app_set)
        self.writer = Writer(session, self.survey, self.monitor)
        self.hooks = Hooks(session, self.survey, self.writer, self.monitor)
