import { useContext, useState } from "preact/hooks";
import { KernelContext, type Select } from "../host";
import type { ReplayParts } from "../replay";
import type { GroupView, MemberView, Trace } from "../view";
import { Button } from "./Button";
import { Captured } from "./Captured";
import { Inputs } from "./Inputs";
import { Locate } from "./Locate";
import { MemberPicker } from "./MemberPicker";
import { isInGrid, Members } from "./Members";
import { Section } from "./Section";
import { Steady } from "./Steady";
import { RegressionTest } from "./sharing/RegressionTest";
import { Stepping } from "./stepping/Stepping";
import { ValueTree } from "./ValueTree";
import { Window } from "./Window";

interface Props {
  group: GroupView;
  member: MemberView;
  parts: ReplayParts;
  trace: Trace | undefined;
  select: Select;
}

/** One failure, ignored record or hit: what was captured, its replay if one is open, its window. */
export function Checkpoint({ group, member, parts, trace, select }: Props) {
  const kernel = useContext(KernelContext);
  const replay = kernel && parts.replay?.checkpoint === member.id ? parts.replay : null;
  const stop = replay && parts.stop;
  const hit = group.kind === "breakpoint" || group.kind === "watchpoint";
  const offered = kernel && member.replayable && (!replay || (!stop && replay.activity?.failed));
  const captured = (
    <Steady on={[group, member]}>
      <Captured group={group} member={member} />
    </Steady>
  );
  const [tested, test] = useState<string | null>(null);
  const isWatch = group.kind === "watchpoint";
  const watched = isWatch && member.window.find(({ failing }) => failing);
  const diverged = Boolean(replay?.divergence);
  return (
    <div class="spa-checkpoint" data-paused={hit}>
      <Steady on={[group, member]}>
        <Members group={group} member={member} select={select} />
      </Steady>
      {watched && (
        <div class="spa-record">
          <ValueTree key={member.id} label="Chosen record" values={[watched.value]} expanded />
        </div>
      )}
      <div class="spa-bar">
        {!isWatch && (
          <Steady on={[group, member]}>
            <MemberPicker group={group} member={member} select={select} />
          </Steady>
        )}
        <Locate member={member} />
        {kernel && member.traceable && !trace && (
          <Button
            icon="trace"
            title="Find the input records that this one came from; runs Spark jobs"
            disabled={kernel.busy}
            onClick={() => kernel.send("trace", { checkpoint: member.id })}
          >
            Trace to inputs
          </Button>
        )}
        {kernel && member.replayable && !member.alone && !hit && (
          <Button
            icon="trial"
            title="Write a pytest function that calls the failing function on this record"
            onClick={() => test(member.id)}
          >
            Turn it into a test
          </Button>
        )}
        {offered && (
          <span class="spa-offer">
            <Button
              icon="play"
              title={
                member.alone
                  ? "Take this row through its steps, with each part of the expression"
                  : "Replay this record line by line, with no Spark job"
              }
              disabled={kernel.busy}
              onClick={() => kernel.send("step_through", { checkpoint: member.id })}
            >
              Step through
            </Button>
            <span class="spa-note">
              {member.alone
                ? "Runs the query's steps on this row"
                : "Runs your code in this kernel"}
              {kernel.running && ", once the cell has ended"}
              {member.alone ? "." : "; side effects repeat."}
            </span>
          </span>
        )}
      </div>
      {tested === member.id && <RegressionTest checkpoint={tested} onClose={() => test(null)} />}
      {replay && <Stepping replay={replay} parts={parts} />}
      {!stop && !isWatch && captured}
      {stop && !isWatch && (
        <Section key={diverged} title="Captured" note="on the executor" folded={!diverged}>
          <div class="spa-chained">{captured}</div>
        </Section>
      )}
      {trace && <Inputs trace={trace} />}
      {(!isWatch || member.window.length > 1) && (
        <Steady on={[group, member, stop?.index]}>
          <Window
            member={member}
            hit={hit}
            folded={isWatch}
            isInGrid={isInGrid(group, member.window[0]?.value)}
            replaying={stop?.index}
          />
        </Steady>
      )}
    </div>
  );
}
