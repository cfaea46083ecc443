import { useMemo, useRef, useState } from "preact/hooks";
import { KernelContext, type Select, type Send } from "../host";
import { containKeys, useFocusRescue } from "../keyboard";
import type { PanelView } from "../view";
import { ActivityBar } from "./ActivityBar";
import { Checkpoint } from "./Checkpoint";
import { Findings } from "./Findings";
import { Groups } from "./Groups";
import { Headline } from "./Headline";
import { NextRun, nextRunSummary } from "./NextRun";
import { Progress } from "./Progress";
import { Steady } from "./Steady";

interface Props {
  view: PanelView;
  select: Select;
  /** Left out by a host that has no kernel. */
  send?: Send;
}

export function Panel({ view, select, send }: Props) {
  const { run, groups, group, member } = view;
  const root = useRef<HTMLElement>(null);
  useFocusRescue(root);
  const [unfolded, setUnfolded] = useState(false);
  const busy = run.activity?.busy ?? false;
  const { gutter } = run;
  const running = run.status === "running";
  const kernel = useMemo(
    () => (send ? { send, busy, running, gutter } : null),
    [send, busy, running, gutter],
  );
  // A run with nothing to show keeps to one line, until its settings are asked for.
  const empty = groups.length + run.findings.length + run.losses.length === 0 && !run.activity;
  const quiet = empty && !unfolded;
  const settings = send && empty && (nextRunSummary(run) || (unfolded && "Hide"));
  return (
    <KernelContext.Provider value={kernel}>
      <section
        ref={root}
        class={`spa-panel ${run.marker}`}
        aria-label="Spa debugger"
        data-status={run.status}
        data-quiet={quiet}
        tabIndex={-1}
        onKeyDown={containKeys}
      >
        <Headline run={run}>
          {settings && (
            <button
              type="button"
              class="spa-link"
              title="Settings for the next run"
              aria-expanded={unfolded}
              onClick={() => setUnfolded(!unfolded)}
            >
              {settings}
            </button>
          )}
        </Headline>
        <Steady on={[run, groups, group]}>
          <Groups run={run} groups={groups} chosen={group?.id ?? null} select={select} />
        </Steady>
        <ActivityBar activity={run.activity} onStop={send && (() => send("stop", {}))} />
        {(running || busy) && <Progress stages={run.stages} />}
        {group && member && (
          <Checkpoint key={group.id} group={group} member={member} parts={view} select={select} />
        )}
        <Findings findings={run.findings} />
        {!quiet && (
          <Steady on={[run]}>
            <NextRun run={run} />
          </Steady>
        )}
      </section>
    </KernelContext.Provider>
  );
}
