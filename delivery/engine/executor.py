"""Carry out the core's actions against the cluster and etcd. It decides nothing."""

import time
from contextlib import suppress
from typing import Any

from forestay.delivery.apply.namespaces import label_namespaces
from forestay.delivery.apply.stuck_pods import clear_stuck_pods
from forestay.delivery.apply.workers import Workers
from forestay.delivery.core import actions
from forestay.delivery.core.scaling import only_scales
from forestay.delivery.engine.source_poller import SourcePoller
from forestay.delivery.failures import Stalled
from forestay.delivery.gates.registry import pass_gates
from forestay.delivery.prune.running_pods import is_going, pods_near
from forestay.delivery.status.diff import make_plan
from forestay.delivery.survey.helm_records import retire_helm_records
from forestay.delivery.survey.hook_plan import hook_events
from forestay.kube.pacing import sized


async def perform(action: actions.Action[Any], workers: Workers, poller: SourcePoller) -> object:
    session, checks = workers.session, workers.checks
    match action:
        case actions.Resolve(digest):
            return await checks.desired(digest)
        case actions.RequirePermission(desired):
            await checks.require(desired)
        case actions.MakePlan(desired, running):
            return await make_plan(workers, desired, await checks.verdict(desired), running)
        case actions.CheckHealth(targets):
            return await workers.monitor.standings(targets)
        case actions.FindLeftovers(desired, only):
            return await workers.pruner.leftovers(desired, only)
        case actions.PassGates(proposal):
            return await pass_gates(proposal, workers)
        case actions.PlanHooks(proposal):
            if proposal.restores:  # a rollback may ignore other fields than earlier dry runs did
                workers.survey.forget_dry_runs()
            return await hook_events(session, workers.survey, proposal)
        case actions.DryRun(desired, targets):
            return await workers.survey.plan(desired, targets)
        case actions.ReadContent(digest):
            return await session.journal.content(digest)
        case actions.OnlyScales(wanted, rejected, restored):
            with suppress(Stalled):  # stored manifests that are missing cannot be compared
                three = [await session.journal.content(each) for each in (wanted, rejected, restored)]
                return await sized(len(session.journal.inventory), lambda: only_scales(*three))
            return False
        case actions.FindAwaitingHooks(desired, targets):
            return await workers.hooks.awaiting_force(desired, targets)
        case actions.WatchHook(hook):
            return await workers.hooks.watch(hook)
        case actions.FindUnplanned(desired, doomed):
            return await workers.app_set.holding_back(desired, doomed)
        case actions.FindPods(refs):
            return await pods_near(session, refs)
        case actions.ArePodsGoing(pods):
            return all([await is_going(session, pod) for pod in pods])
        case actions.FindHeirs(refs):
            return await session.inherited(refs)
        case actions.AskNeighbours(refs, undone, since):
            await session.shared.distant.learn_of_heirs(session.unit, refs)
            since = session.source_seen_at if since is None else since
            return session.shared.neighbours.objections(session.unit, refs, since, time.monotonic(), undone)
        case actions.PollSource(request):
            return await poller.poll(request)
        case actions.ImportManifests(name):
            source_revision, digest = await session.journal.import_manifests(session.unit.parent, name)
            session.note_secrets((await session.journal.content(digest)).secret_strings)
            return source_revision, digest
        case actions.Apply(desired, targets):
            return await workers.writer.apply(desired, targets)
        case actions.LabelNamespaces(desired):
            if has_changed := await label_namespaces(session, desired):
                workers.survey.forget_dry_runs()
            return has_changed
        case actions.ClearHook(hook):
            return await workers.hooks.clear(hook)
        case actions.StartHook(hook):
            return await workers.hooks.start(hook)
        case actions.Delete(leftovers, leaving):
            workers.writer.note_changed_rules(each.ref for each in leftovers)
            return await workers.pruner.delete(leftovers, leaving)
        case actions.Declare(declaration):
            await session.declare(declaration)
        case actions.Save(at_once):
            await (session.save() if at_once else session.journal.save_soon())
        case actions.EnterNewObjects(desired, targets):
            await workers.writer.enter_if_all_new(desired, targets)
        case actions.CleanUpHooks(hooks, outcome):
            await workers.hooks.clean_up(hooks, outcome)
        case actions.ClearStuckPods(desired, stateful_sets):
            if (await checks.verdict(desired)).allowed:
                await clear_stuck_pods(session, stateful_sets)
        case actions.Doom(leftovers, doomed):
            for ref in leftovers:
                session.journal.inventory[ref].doomed = ref in doomed
        case actions.SuspendDismissed(leftovers):
            await workers.app_set.suspend(leftovers)
        case actions.RetireHelmRecords(desired):
            await retire_helm_records(session.shared.cluster, session.deployer, desired.content)
        case _:
            raise NotImplementedError(action)
    return None
