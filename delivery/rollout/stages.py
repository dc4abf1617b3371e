"""The stages of one unit, made together because each needs those before it."""

from forestay.delivery.rollout.app_sets import AppSet
from forestay.delivery.rollout.checks import Checks
from forestay.delivery.rollout.guard import Guard
from forestay.delivery.rollout.hooks import Hooks
from forestay.delivery.rollout.intake import Intake
from forestay.delivery.rollout.monitor import Monitor
from forestay.delivery.rollout.pruning import Pruner
from forestay.delivery.rollout.session import Session
from forestay.delivery.rollout.survey import Survey
from forestay.delivery.rollout.writing import Writer


class Stages:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.checks = Checks(session)
        self.intake = Intake(session, self.checks)
        self.survey = Survey(session)
        guard = Guard(session)
        self.monitor = Monitor(session, self.survey)
        self.app_set = AppSet(session)
        self.pruner = Pruner(session, self.survey, guard, self.app_set)
        self.writer = Writer(session, self.survey, guard, self.monitor, self.pruner)
        self.hooks = Hooks(session, self.survey, guard, self.writer, self.monitor)
