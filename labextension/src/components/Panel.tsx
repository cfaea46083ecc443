import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { useEditors, useLookingAgain } from "../editing";
import { hasExtension, notebookOf } from "../extension";
import { type Ask, KernelContext, type Select, type Send } from "../host";
import { containKeys, useFocusRescue } from "../keyboard";
import type { PanelView } from "../view";
import { ActivityBar } from "./ActivityBar";
import { Button } from "./Button";
import { Checkpoint } from "./Checkpoint";
import { Findings } from "./Findings";
import { Flow, FlowButton } from "./Flow";
import { CodeEditor } from "./fixing/CodeEditor";
import { Edits } from "./fixing/Edits";
import { Fixing } from "./fixing/Fixing";
import { EarlierOutcomes, LatestOutcome } from "./fixing/Outcomes";
import { Groups } from "./Groups";
import { Headline } from "./Headline";
import { NextRun, nextRunSummary } from "./NextRun";
import { Progress } from "./Progress";
import { Section } from "./Section";
import { Steady } from "./Steady";
import { Streams } from "./Streams";
import { Share } from "./sharing/Share";

interface Props {
  view: PanelView;
  select: Select;
  /** Left out by a host that has no kernel. */
  send?: Send;
  ask?: Ask;
  /** What the host adds below the headline. */
  children?: ComponentChildren;
}

export function Panel({ view, select, send, ask, children }: Props) {
  const { run, groups, group, member, fix, outcomes, work } = view;
  const root = useRef<HTMLElement>(null);
  useFocusRescue(root);
  const [unfolded, setUnfolded] = useState(false);
  const [sharing, setSharing] = useState(false);
  const { mode, threshold } = run.nextMode ?? {};
  useEffect(() => mode && notebookOf(root.current)?.modeChanged(), [mode, threshold]);
  const { editors, edit, close } = useEditors(fix !== null);
  useLookingAgain(root, fix ? send : undefined);
  const busy = Boolean(run.activity?.busy || work.activity?.busy);
  const { gutter } = run;
  const running = run.status === "running";
  const editsExpressions = fix?.editsExpressions;
  const kernel = useMemo(
    () => (send && ask ? { send, ask, edit, editsExpressions, busy, running, gutter } : null),
    [send, ask, edit, editsExpressions, busy, running, gutter],
  );
  // A run with nothing to show keeps to one line, until its settings are asked for.
  const news = groups.length + run.findings.length + run.losses.length + outcomes.length;
  const empty = news + run.streams.length === 0 && !run.flow && !run.activity && !fix;
  const quiet = empty && !unfolded;
  const settings = send && empty && (nextRunSummary(run) || (unfolded && "Hide"));
  const resolved = run.headline.tone === "success" ? outcomes.at(-1) : undefined;
  const has = (name: string) => groups.some(({ list }) => list === name);
  const met = [
    has("failures") && "the failure before the resume",
    has("ignored") && run.ignoredTally,
    has("hits") && run.hitTally,
  ]
    .filter(Boolean)
    .join("; ");
  const progress = (running || busy) && !work.resuming && <Progress stages={run.stages} />;
  const records = (
    <>
      <Steady on={[run, groups, group]}>
        <Groups run={run} groups={groups} chosen={group?.id ?? null} select={select} />
      </Steady>
      <ActivityBar activity={run.activity} onStop={send && (() => send("stop", {}))} />
      {!resolved && progress}
      {group && member && (
        <Checkpoint
          key={group.id}
          group={group}
          member={member}
          parts={view}
          trace={view.traces.find(({ checkpoint }) => checkpoint === member.id)}
          select={select}
        />
      )}
    </>
  );
  return (
    <KernelContext.Provider value={kernel}>
      <section
        ref={root}
        class={`spa-panel ${run.marker}${kernel ? " spa-live" : ""}`}
        aria-label="Spa debugger"
        data-status={run.status}
        data-quiet={quiet}
        tabIndex={-1}
        onKeyDown={containKeys}
      >
        <Steady on={[run, member, work, settings, unfolded, sharing, empty]}>
          <Headline run={run} member={member} resuming={work.resuming}>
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
            {kernel && running && !work.resuming && hasExtension() && (
              <Button
                icon="stop"
                title="Stop the Spark job"
                onClick={() => notebookOf(root.current)?.stop()}
              >
                Stop
              </Button>
            )}
            {run.hasQuery && <FlowButton>Flow</FlowButton>}
            {kernel && !running && !empty && (
              <Button
                icon="share"
                title="Save this run as a file to send"
                onClick={() => setSharing(!sharing)}
              >
                Share
              </Button>
            )}
          </Headline>
        </Steady>
        {sharing && (
          <Share key={run.marker} marker={run.marker} onClose={() => setSharing(false)} />
        )}
        {children}
        <Streams streams={run.streams} />
        {resolved ? (
          <>
            {progress}
            <LatestOutcome outcome={resolved} work={work} />
            {groups.length > 0 && (
              <Section title="What the run met" note={met} folded>
                {records}
              </Section>
            )}
          </>
        ) : (
          records
        )}
        <Steady on={[fix, work, run, group, member, outcomes, resolved, editors]}>
          {fix && (
            <Fixing
              fix={fix}
              work={work}
              stages={run.stages}
              member={member}
              skipsRow={Boolean(fix.skipsRows && group?.expression)}
              editing={editors.size > 0}
            >
              {[...editors].map(([key, target]) => (
                <CodeEditor key={key} target={target} onDone={() => close(key)} />
              ))}
            </Fixing>
          )}
          {!fix && !resolved && <Edits edits={work.edits} />}
          {!fix && <ActivityBar activity={work.resuming ? null : work.activity} />}
          <EarlierOutcomes outcomes={resolved ? outcomes.slice(0, -1) : outcomes} />
        </Steady>
        <Findings findings={run.findings} />
        {run.flow && <Flow flow={run.flow} />}
        {!quiet && (
          <Steady on={[run]}>
            <NextRun run={run} />
          </Steady>
        )}
      </section>
    </KernelContext.Provider>
  );
}
