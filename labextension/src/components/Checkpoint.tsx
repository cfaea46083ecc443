import { useContext, useState } from "preact/hooks";
import { KernelContext, type Select } from "../host";
import type { ReplayParts } from "../replay";
import type { GroupView, MemberView, Trace } from "../view";
import { Button } from "./Button";
import { Captured } from "./Captured";
import { Inputs } from "./Inputs";
import { Locate } from "./Locate";
import { MemberPicker } from "./MemberPicker";
import { Section } from "./Section";
import { Steady } from "./Steady";
import { RegressionTest } from "./sharing/RegressionTest";
import { Stepping } from "./stepping/Stepping";
import { WatchedRecords } from "./WatchedRecords";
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
  const diverged = Boolean(replay?.divergence);
  return (
    <div class="spa-checkpoint" data-paused={hit}>
      {group.table && (
        <WatchedRecords group={group} table={group.table} member={member} select={select} />
      )}
      <div class="spa-bar">
        {!group.table && (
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
        {kernel && member.replayable && !hit && (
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
              title="Replay this record line by line, with no Spark job"
              disabled={kernel.busy}
              onClick={() => kernel.send("step_through", { checkpoint: member.id })}
            >
              Step through
            </Button>
            <span class="spa-note">
              Runs your code in this kernel{kernel.running && ", once the cell has ended"}; side
              effects repeat.
            </span>
          </span>
        )}
      </div>
      {tested === member.id && <RegressionTest checkpoint={tested} onClose={() => test(null)} />}
      {replay && <Stepping replay={replay} parts={parts} />}
      {!stop && !group.table && captured}
      {stop && !group.table && (
        <Section key={diverged} title="Captured" note="on the executor" folded={!diverged}>
          <div class="spa-chained">{captured}</div>
        </Section>
      )}
      {trace && <Inputs trace={trace} />}
      {(!group.table || member.window.length > 1) && (
        <Steady on={[member, stop?.index]}>
          <Window member={member} hit={hit} folded={group.table !== null} replaying={stop?.index} />
        </Steady>
      )}
    </div>
  );
}
