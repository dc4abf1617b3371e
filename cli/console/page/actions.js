// What a user may do to an Application or a Sync. Each change is confirmed first, with what it will do.

import { call, fetched, session } from "./data.js";
import { ask, checkbox, labelled, notify, report } from "./dialogs.js";
import { changedObjects, hookList, hooksOf, objectTitle, obstacles } from "./diff.js";
import { h } from "./dom.js";
import { badge, callout, commit, loaded, when } from "./parts.js";
import { counted, isPaused } from "./states.js";

const MOST_LISTED = 8;
const DURATIONS = [
  ["", "Until someone resumes it"],
  ["30m", "30 minutes"],
  ["2h", "2 hours"],
  ["24h", "24 hours"],
];

/** Only what the user has the right to, and what the object's state admits. */
export function actionsFor(unit) {
  const { object, rights, path } = unit;
  const { suspended, sync } = object.status ?? {};
  const post = (subresource, body, text) => () =>
    call(path(subresource), body).then(
      (answer) => report(answer, text),
      (failure) => notify(failure.message, "bad"),
    );
  return {
    refresh: rights.sync && post("sync", { refreshOnly: true }, "Checking the source"),
    sync: rights.sync && !isPaused(object) && (() => ask((attempts) => syncDialog(unit, attempts))),
    rollback: rights.rollback && sync?.lastSync && ((number) => ask(() => rollbackDialog(unit, number))),
    suspend: rights.suspend && !suspended && (() => ask(() => suspendDialog(unit))),
    resume: rights.resume && suspended && post("resume", {}, "Resumed"),
  };
}

function place({ object, cluster }) {
  const where = cluster ? `on ${cluster}` : object.spec.clusterSelector ? "on every selected cluster" : "";
  return h("p.quiet", `${object.kind} in ${object.metadata.namespace} ${where} · context ${session.context}`);
}

/** What the Sync dialog says of a preview. Generated values differ in each render, so lines are only counted. */
const outline = (answer) =>
  JSON.stringify([
    changedObjects(answer).map(({ action, kind, name, added, removed }) => [action, kind, name, added, removed]),
    hooksOf(answer),
  ]);

/**
 * The revision that was shown, once it is clear that a sync of it would still do what was shown.
 * The spec, values in a Secret and the cluster can all change without a commit.
 * A failure here keeps the dialog open, which then previews again.
 */
async function confirmed(shown, path) {
  if (!shown?.planned) throw { message: "No changes could be shown, so nothing was applied." };
  const now = await call(path("diff"), {});
  if (!now.planned) throw { message: "The source cannot be read now, so nothing was applied." };
  if (now.revision !== shown.revision)
    throw { message: `Nothing was applied: the source is at ${now.revision} now. Look at its changes.` };
  if (outline(now) !== outline(shown))
    throw { message: "Nothing was applied: the changes are no longer those that were shown. Look again." };
  return shown.revision;
}

function syncDialog(unit, attempts) {
  const { object, path, rights, cluster } = unit;
  const canPreview = rights.diff && (cluster || !object.spec.clusterSelector);
  const preview = canPreview ? fetched(path("diff"), attempts, {}) : {};
  const shown = preview.failure ? null : preview.data; // `data` outlasts a failure
  const summary = (answer) => {
    const objects = changedObjects(answer).toSorted(
      (a, b) => (b.action === "Delete") - (a.action === "Delete"),
    );
    const deleted = objects.filter((each) => each.action === "Delete").length;
    const listed = Math.max(MOST_LISTED, deleted);
    return [
      obstacles(answer),
      answer.planned &&
        h(
          "p",
          commit(answer.revision),
          objects.length ? ` changes ${counted(objects.length, "object")}` : hooksOf(answer).length ? " changes no object" : " changes nothing",
          deleted > 0 && [", and ", h("strong.error", `deletes ${deleted} of them`)],
          ".",
          h("small", "If the source moves on meanwhile, nothing is applied."),
        ),
      objects.length > 0 &&
        h(
          "ul.listing",
          objects.slice(0, listed).map((each) => h("li", objectTitle(each))),
          objects.length > listed && h("li.quiet", `and ${objects.length - listed} more`),
        ),
      hookList(answer),
    ];
  };
  const removal = object.status?.appSet?.unconfirmedRemoval;
  return {
    title: `Sync ${object.metadata.name}`,
    label: "Sync",
    isBlocked: preview.isLoading,
    startsOnSubmit: true,
    body: [
      place(unit),
      !canPreview
        ? h("p", "Forestay checks the source now, and applies it.")
        : preview.failure
          ? callout("warn", "There is no preview", preview.failure.message)
          : loaded(preview, summary),
      object.status?.held &&
        checkbox(
          "overrideHold",
          `Override the hold on revision ${object.status.held.number}`,
          "Applies the content that was rolled back.",
        ),
      removal &&
        checkbox(
          `remove-${removal.id}`, // a tick for one removal must not carry over to another
          `Let ${removal.count} of the ${removal.of} Applications leave the set`,
          removal.applications.join(", "),
        ),
      checkbox("force", "Force", "Renders charts again and runs their hooks."),
    ],
    async submit({ force, overrideHold, ...ticked }) {
      const body = {
        force: Boolean(force),
        overrideHold: Boolean(overrideHold),
        confirmRemoval: removal && ticked[`remove-${removal.id}`] ? removal.id : null,
        expectRevision: canPreview ? await confirmed(shown, path) : null,
      };
      const answer = await call(path("sync"), body);
      report(answer, answer.result === "Started" ? "Sync started" : "Sync queued");
    },
  };
}

function rollbackDialog(unit, number) {
  const { object, path } = unit;
  const history = fetched(path("history"));
  const [current, ...earlier] = history.data?.revisions ?? [];
  const isBefore = (each) => each.status === "Good" && each.number !== current.restores;
  const chosen = number ?? earlier.find(isBefore)?.number;
  const option = (each) =>
    h(
      "li",
      { key: each.number },
      h(
        "label",
        h("input", {
          type: "radio",
          name: "to",
          value: String(each.number),
          checked: each.number === chosen,
          required: true,
        }),
        h("strong", `Revision ${each.number}`),
        commit(each.sourceRevision),
        badge(each.status),
        h("span.tally.quiet", when(each.created)),
      ),
    );
  return {
    title: `Roll back ${object.metadata.name}`,
    label: "Roll back",
    isDangerous: true,
    isBlocked: !earlier.length,
    body: [
      place(unit),
      loaded(history, () =>
        earlier.length
          ? [
              h(
                "p",
                "The stored manifests are applied again. What runs now is then held, so automation does not bring it back.",
              ),
              h("ul.listing", earlier.map(option)),
            ]
          : h("p", "There is no earlier revision to go back to."),
      ),
      checkbox("keepSecrets", "Keep live Secrets", "For credentials that were rotated since."),
    ],
    async submit({ to, keepSecrets }) {
      const answer = await call(path("rollback"), { to: Number(to), keepSecrets: Boolean(keepSecrets) });
      report(answer, `Rolling back to revision ${answer.to}`);
    },
  };
}

function suspendDialog(unit) {
  return {
    title: `Suspend ${unit.object.metadata.name}`,
    label: "Suspend",
    body: [
      place(unit),
      h("p", "Forestay stops syncing and repairing, so that you can fix things by hand. It still reports."),
      labelled(
        "Reason",
        h("input", {
          name: "reason",
          maxlength: 1000,
          autocomplete: "off",
          placeholder: "For whoever looks next",
        }),
      ),
      labelled(
        "For how long",
        h(
          "select",
          { name: "until" },
          DURATIONS.map(([value, text]) => h("option", { value }, text)),
        ),
      ),
    ],
    async submit({ reason, until }) {
      report(await call(unit.path("suspend"), { reason: reason || null, until: until || null }), "Suspended");
    },
  };
}
