import { useMemo, useState } from "preact/hooks";
import { Panel } from "../components/Panel";
import { Remark } from "../components/Remark";
import type { PanelView, RunView } from "../view";
import type { Reading, SavedView } from "./format";
import { Recordings } from "./Recordings";

const NO_REPLAY = {
  replay: null,
  stop: null,
  listing: null,
  scope: null,
  printed: null,
  entries: null,
  grid: null,
};
const NO_WORK = { activity: null, resuming: false, edits: [], result: null };
const NOT_SAVED = { text: "This group's details were not saved.", busy: false, failed: false };

/** The panel with no kernel behind it, or why there is none. */
export function SavedRun({ reading }: { reading: Reading }) {
  if ("view" in reading) return <ReadOnlyPanel saved={reading.view} />;
  return (
    <div class="spa-panel spa-refusal" role="alert">
      <Remark icon="warning" label="Cannot be shown">
        {reading.refusal}
      </Remark>
    </div>
  );
}

function ReadOnlyPanel({ saved }: { saved: SavedView }) {
  const [choice, choose] = useState<{ group: string; member: string | null } | null>(null);
  const groupId = choice?.group ?? saved.details[0]?.id;
  const group = saved.details.find(({ id }) => id === groupId) ?? null;
  const members = saved.members.filter((member) => member.group === groupId);
  const member = members.find(({ id }) => id === choice?.member) ?? members[0] ?? null;
  const run = useMemo<RunView>(
    () => ({
      ...saved.run,
      // Whatever it was doing when it was saved, it is not running now.
      status: saved.run.status === "running" ? "interrupted" : saved.run.status,
      gutter: [],
      nextMode: null,
      canFindAll: false,
      hasQuery: false,
      repeatsSideEffects: false,
      stages: [],
      activity: groupId !== undefined && !group ? NOT_SAVED : null,
    }),
    [saved, groupId, group],
  );
  const view: PanelView = { ...saved, ...NO_REPLAY, run, group, member, work: NO_WORK };
  return (
    <Panel view={view} select={(group, member) => choose({ group, member })}>
      <Recordings recordings={saved.recordings} remark={saved.remark} />
    </Panel>
  );
}
