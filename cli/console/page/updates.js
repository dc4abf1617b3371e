// What a user may do to a Platform.

import { call, session } from "./data.js";
import { labelled, notify, report } from "./dialogs.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { command } from "./parts.js";
import { counted } from "./states.js";

export const shift = (from, to) => h("span.shift", from || "absent", icon("arrow"), h("b", to || "absent"));
export const change = ({ before, after }) => shift(before?.version, after?.version);

/** The changes of a past update that the server's rollback would undo. */
export function reversible({ type, components }) {
  const moved = ({ result, before, after }) =>
    ["Updated", "RestoreFailed"].includes(result) && before && after && before.version !== after.version;
  return ["update", "modules"].includes(type) ? components.filter(moved) : [];
}

export async function check(path) {
  try {
    const { checked, error, available, components: list } = await call(path("check"), {});
    const count = list.filter((each) => each.available).length;
    if (error || !checked) notify(error ?? "No controller answered in time.", "warn");
    else
      notify(
        available
          ? `Version ${available} is available`
          : count
            ? `${counted(count, "module")} can be updated`
            : "Nothing newer is available",
      );
  } catch (failure) {
    notify(failure.message, "bad");
  }
}

export function updateDialog({ metadata, spec = {}, status = {} }, path, component) {
  const { version: running, available } = component ?? status;
  const title = `Update ${component?.name ?? metadata.name}`;
  if (spec.updatePolicy === "gitops") {
    const line = component ? `modules:\n    ${component.name}` : "version";
    return {
      title: "This install is managed in Git",
      body: [
        h(
          "p",
          "Its updatePolicy is gitops, so Forestay never writes the spec: your next commit would undo that. Change the version in the repository, and the same safe update runs.",
        ),
        command(`spec:\n  ${line}: "${available ?? "VERSION"}"`),
      ],
    };
  }
  const drains = spec.coreHub && !spec.maintenance?.disabled && !component;
  return {
    title,
    label: "Update",
    body: [
      h("p.quiet", `Platform in ${metadata.namespace} · context ${session.context}`),
      labelled(
        "Version",
        h("input", { name: "version", value: available ?? "", required: true, autocomplete: "off" }),
        `${running || "No version"} runs now.`,
      ),
      h(
        "p",
        drains && "Running pipelines are paused first, and resumed at the end. ",
        component
          ? "The module is pinned to this version. "
          : "The core goes first, then each module that is not pinned. ",
        "Whatever does not stay stable is restored.",
      ),
    ],
    async submit({ version }) {
      const answer = await call(path("update"), { version: version.trim(), module: component?.name });
      report(answer, `Update to ${answer.version} ${answer.result.toLowerCase()}`);
    },
  };
}

export function rollbackDialog({ metadata }, path, attempt) {
  const undone = reversible(attempt);
  return {
    title: `Roll back ${metadata.name}`,
    label: "Roll back",
    isDangerous: true,
    body: [
      h("p.quiet", `Platform in ${metadata.namespace} · context ${session.context}`),
      h(
        "p",
        "The versions before the last update are restored, with the same steps as an update. They are held until a version in the spec changes.",
      ),
      h(
        "ul.listing",
        undone.map((each) =>
          h("li", h("strong", each.name), change({ before: each.after, after: each.before })),
        ),
      ),
    ],
    async submit() {
      const answer = await call(path("rollback"), { expectUpdate: attempt.number });
      report(answer, `Rollback ${answer.result.toLowerCase()}`);
    },
  };
}
