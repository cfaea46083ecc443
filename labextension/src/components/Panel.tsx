import { useRef } from "preact/hooks";
import { KernelContext, type Select, type Send } from "../host";
import { containKeys, useFocusRescue } from "../keyboard";
import type { PanelView } from "../view";
import { ActivityBar } from "./ActivityBar";
import { Checkpoint } from "./Checkpoint";
import { Findings } from "./Findings";
import { Groups } from "./Groups";
import { Headline } from "./Headline";
import { Progress } from "./Progress";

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
  const busy = run.activity?.busy ?? false;
  const quiet = groups.length === 0 && run.findings.length === 0 && !run.activity;
  return (
    <KernelContext.Provider value={send ? { send, busy } : null}>
      <section
        ref={root}
        class={`spa-panel ${run.marker}`}
        aria-label="Spa debugger"
        data-status={run.status}
        data-quiet={quiet}
        tabIndex={-1}
        onKeyDown={containKeys}
      >
        <Headline run={run} />
        {group && <Groups run={run} groups={groups} chosen={group.id} select={select} />}
        <ActivityBar activity={run.activity} />
        {(run.status === "running" || busy) && <Progress stages={run.stages} />}
        {group && member && (
          <Checkpoint key={group.id} group={group} member={member} select={select} />
        )}
        <Findings findings={run.findings} />
      </section>
    </KernelContext.Provider>
  );
}
