// One Application or Sync.

import { actionsFor } from "./actions.js";
import { fetched } from "./data.js";
import { diffTab } from "./diff.js";
import { h } from "./dom.js";
import {
  badge,
  blank,
  button,
  callout,
  chips,
  commit,
  definitions,
  events,
  fact,
  heading,
  linkedRow,
  loaded,
  mark,
  paged,
  single,
  table,
  tabs,
  tile,
  timelineEntry,
  when,
} from "./parts.js";
import { address, addressOf } from "./route.js";
import { counted, isPaused, moment, sourceOf, spaced, toneOf, verdict } from "./states.js";
import { treeTab } from "./tree.js";

const POLL_MS = 5000;
const TABS = {
  clusters: ["Clusters", clustersTab],
  resources: ["Resources", treeTab],
  diff: ["Diff", diffTab],
  history: ["History", historyTab],
  events: ["Events", ({ plural, object }) => events(plural, object.metadata)],
  settings: ["Settings", settingsTab],
};

export function application({ section: plural, namespace, name, tab, query }) {
  return single(plural, namespace, name, (whole) => {
    const { cluster } = query;
    const path = (subresource) =>
      `${plural}/${namespace}/${name}/${subresource}${cluster ? `?${new URLSearchParams({ cluster })}` : ""}`;
    // Pods and records change without the object, so what is read from them is also read by the clock.
    const version = `${whole.metadata.resourceVersion} ${Math.floor(Date.now() / POLL_MS)}`;
    const rights = fetched(path("rights")).data ?? {};
    const draw = (object) => page({ plural, object, cluster, path, version, rights, query }, tab);
    return cluster ? loaded(fetched(path("status"), version), draw) : draw(whole);
  });
}

function page(unit, tab) {
  const { plural, object, cluster } = unit;
  const { metadata, spec, status = {} } = object;
  const isFleet = Boolean(spec.clusterSelector) && !cluster;
  const offered = isFleet ? ["clusters", "events", "settings"] : Object.keys(TABS).slice(1);
  const current = offered.includes(tab) ? tab : offered[0];
  const actions = actionsFor(unit);
  const source = sourceOf(spec);
  const { word } = verdict(object);
  const crumbs = [
    h("a", { href: address([plural]) }, `${object.kind}s`),
    h("span", metadata.namespace),
    cluster && h("a", { href: addressOf(object) }, "All clusters"),
  ];
  return [
    heading(
      crumbs.filter(Boolean),
      metadata.name,
      [
        badge(word),
        isPaused(object) && word !== "Suspended" && badge("Suspended"),
        metadata.deletionTimestamp && badge("Deleting"),
      ],
      [
        fact("source", source.repository),
        fact("branch", source.revision),
        fact("folder", source.within),
        fact("cluster", cluster ?? spec.destination?.cluster),
      ],
      [
        actions.refresh && button("Check source", "search", actions.refresh),
        actions.suspend && button("Suspend", "pause", actions.suspend),
        actions.resume && button("Resume", "play", actions.resume),
        actions.rollback && !isFleet && button("Roll back", "rollback", () => actions.rollback()),
        actions.sync && button("Sync", "syncs", actions.sync, { class: "primary" }),
      ],
    ),
    h("div.callouts", { "aria-live": "polite" }, callouts(unit, isFleet)),
    h("div.tiles", tiles(status, spec)),
    h(
      "section.panel",
      tabs(
        offered.map((id) => ({ id, label: TABS[id][0], href: addressOf(object, id, { cluster }) })),
        current,
      ),
      h("div", { key: current }, TABS[current][1](unit, actions)),
    ),
  ];
}

function callouts({ object, rights, cluster }, isFleet) {
  const { status = {}, spec } = object;
  const { word, message } = verdict(object);
  const { held, suspended, request, lastRequest, appSet } = status;
  const review =
    rights.diff &&
    !isFleet &&
    h("a.button", { href: addressOf(object, "diff", { cluster }) }, "See the diff");
  const until = suspended?.until ? ` It resumes at ${moment(Date.parse(suspended.until))}.` : "";
  const hasMoreToSay = message.includes("failed too") || status.notRestored || held?.onlyScaled;
  const isTold =
    word === "Ready" || (word === "Held" && held && !hasMoreToSay) || word === "Suspended";
  return [
    word === "AwaitingSync"
      ? callout(
          "warn",
          "Waiting for a sync",
          "The cluster differs from the source, and this Application is not automated.",
          review,
        )
      : !isTold && callout(toneOf(word), spaced(word), message),
    held &&
      callout(
        "warn",
        `Revision ${held.number} is held`,
        [
          "What came with ",
          commit(held.revision),
          ` was rejected: ${held.reason.replace(/\.$/, "")}. It stays out until the source changes, or a sync overrides the hold.`,
        ],
        review,
      ),
    suspended &&
      callout(
        "warn",
        `Suspended by ${suspended.requestedBy}`,
        `${suspended.reason ? `“${suspended.reason}”\n` : ""}Forestay changes nothing, and still reports.${until}`,
      ),
    spec.syncPolicy?.suspend &&
      callout("warn", "Suspended in the spec", "Set spec.syncPolicy.suspend to false to go on."),
    request &&
      !request.refreshOnly &&
      callout("busy", `A ${request.type} waits to start`, `${request.requestedBy} asked for it.`),
    lastRequest?.refusal &&
      word !== "Ready" &&
      !message.includes(lastRequest.refusal) &&
      callout("info", "The last request was refused", lastRequest.refusal),
    appSet?.stale && callout("warn", "The last good set of Applications runs", appSet.error),
    status.conflicts &&
      callout(
        "warn",
        "Others declare the same objects",
        status.conflicts.map((each) => `${each.kind} ${each.name}: ${each.other}`).join("\n"),
      ),
    status.warnings &&
      callout(
        "info",
        counted(status.warnings.length + (status.warningsOmitted ?? 0), "warning"),
        status.warnings.join("\n"),
      ),
  ];
}

function tiles({ sync = {}, health = {}, drift, fleet }, spec) {
  const drifted = (drift?.objects?.length ?? 0) + (drift?.omitted ?? 0);
  const last = sync.lastSync;
  const driftNote = drifted
    ? `${counted(drifted, "object")} not as applied`
    : drift?.state === "None"
      ? "Everything is as it was applied"
      : "";
  return [
    tile("Sync", mark(sync.state), sync.revision && ["The source is at ", commit(sync.revision)]),
    tile(
      "Health",
      mark(health.state),
      health.total
        ? `${health.healthy} of ${counted(health.total, "workload")} healthy`
        : health.state === "Healthy" && "No workloads",
    ),
    spec.driftDetection === "manifest"
      ? tile("Drift", mark("Unknown", "Not checked"), "driftDetection is manifest")
      : tile("Drift", drift?.state === "None" ? mark("Good", "None") : mark(drift?.state), driftNote),
    fleet
      ? tile(
          "Clusters",
          mark(fleet.ready === fleet.total ? "Ready" : "Missing", `${fleet.ready} of ${fleet.total}`),
          "are ready",
        )
      : tile(
          "Last sync",
          last ? mark(last.succeeded ? "Succeeded" : "Failed") : mark("None", "Never"),
          last && [when(last.finishedAt), last.revision && " at ", commit(last.revision)],
        ),
  ];
}

function clustersTab({ object }) {
  const { clusters = [], omitted } = object.status?.fleet ?? {};
  if (!clusters.length)
    return blank(
      "cluster",
      "No cluster is selected",
      "Give a Cluster the labels that spec.clusterSelector asks for.",
    );
  const rows = clusters.map((each) =>
    linkedRow(
      each.name,
      h("td.name", h("a.stop", { href: addressOf(object, null, { cluster: each.name }) }, each.name)),
      h("td.tight", mark(each.sync)),
      h("td.tight", mark(each.health)),
      h("td.message", badge(each.state === "Ready" ? "Ready" : each.reason), " ", each.message),
      h("td.tight", commit(each.revision)),
    ),
  );
  return [
    table(["Cluster", "Sync", "Health", "Status", "Revision"], rows),
    omitted && h("div.more", `and ${omitted} more`),
  ];
}

function historyTab({ path, version }, actions) {
  return loaded(fetched(path("history"), version), ({ revisions }) => {
    if (!revisions.length)
      return blank(
        "rollback",
        "Nothing has been applied yet",
        "Each sync that changes something becomes a revision here.",
      );
    const entry = (revision, place) => {
      const charts = revision.releases
        .filter((each) => each.chart)
        .map((each) => `${each.chart} ${each.version}`);
      const who = revision.requestedBy === "forestay" ? "automation" : revision.requestedBy;
      const signers = [...new Set(revision.signers?.map((each) => each.name ?? each.key.slice(0, 19)))];
      return timelineEntry(
        revision.number,
        revision.status,
        [
          h("strong", `Revision ${revision.number}`),
          commit(revision.sourceRevision),
          badge(revision.status),
          place === 0 && badge("Applied", "Current"),
          chips(charts),
        ],
        [
          h(
            "p.quiet",
            revision.restores ? `Restored revision ${revision.restores}` : "Synced",
            ` by ${who}, `,
            when(revision.created),
          ),
          signers.length > 0 && h("p.quiet", `Signed by ${signers.join(", ")}`),
          revision.error && h("p.message.error", revision.error),
        ],
        place > 0 &&
          actions.rollback &&
          button("Restore", "rollback", () => actions.rollback(revision.number), {
            class: "small",
            "aria-label": `Restore revision ${revision.number}`,
          }),
      );
    };
    const [shown, more] = paged("history", revisions);
    return [h("ol.timeline", shown.map(entry)), more];
  });
}

function setting([key, value]) {
  const words = [value].flat().map((each) => (typeof each === "object" ? JSON.stringify(each) : each));
  return value === true ? key : `${key}: ${words.join(", ")}`;
}

function settingsTab({ object: { kind, metadata, spec, status = {} } }) {
  const pairs = (fields = {}) =>
    chips(
      Object.entries(fields)
        .filter(([, value]) => value !== false && value.length !== 0)
        .map(setting),
    );
  const linked = (names = []) =>
    names.map(({ name, namespace = metadata.namespace }) =>
      h("a.chip", { href: address(["applications", namespace, name]) }, `${namespace}/${name}`),
    );
  const named = (names) => linked(names?.map((name) => ({ name })));
  return definitions([
    ["Source", pairs(spec.source)],
    ["Destination", kind === "Application" && pairs({ namespace: metadata.namespace, ...spec.destination })],
    [
      "Scope",
      kind === "Sync" &&
        pairs({ scope: spec.scope ?? "namespace", sourceFormat: spec.sourceFormat ?? "unstructured" }),
    ],
    ["Cluster selector", pairs(spec.clusterSelector)],
    ["Applies changes", kind === "Sync" || spec.syncPolicy?.automated ? "By itself" : "When someone syncs"],
    ["Sync policy", pairs(spec.syncPolicy)],
    [
      "Allowed to reach",
      spec.scope === "root"
        ? "The whole cluster"
        : pairs(spec.allow).length
          ? pairs(spec.allow)
          : "Nothing outside itself",
    ],
    ["Writes as", spec.serviceAccountName && `ServiceAccount ${spec.serviceAccountName}`],
    ["Edits by others", spec.preventDrift && "Refused"],
    ["Depends on", linked(spec.dependsOn)],
    ["Left the set", named(status.appSet?.orphaned)],
    ["Pruning waits for", named(status.appSet?.pruneHeldBy)],
    ["Labels", pairs(metadata.labels)],
    ["Created", when(metadata.creationTimestamp)],
  ]);
}
