import { useContext } from "preact/hooks";
import { KernelContext, type Select } from "../host";
import type { ReplayParts } from "../replay";
import type { GroupView, MemberView } from "../view";
import { Button } from "./Button";
import { Captured } from "./Captured";
import { Locate } from "./Locate";
import { MemberPicker } from "./MemberPicker";
import { Section } from "./Section";
import { Steady } from "./Steady";
import { Stepping } from "./stepping/Stepping";
import { WatchedRecords } from "./WatchedRecords";
import { Window } from "./Window";

interface Props {
  group: GroupView;
  member: MemberView;
  parts: ReplayParts;
  select: Select;
}

/** One failure, ignored record or hit: what was captured, its replay if one is open, its window. */
export function Checkpoint({ group, member, parts, select }: Props) {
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
      {replay && <Stepping replay={replay} parts={parts} />}
      {!stop && !group.table && captured}
      {stop && !group.table && (
        <Section key={diverged} title="Captured" note="on the executor" folded={!diverged}>
          <div class="spa-chained">{captured}</div>
        </Section>
      )}
      {(!group.table || member.window.length > 1) && (
        <Steady on={[member, stop?.index]}>
          <Window member={member} hit={hit} folded={group.table !== null} replaying={stop?.index} />
        </Steady>
      )}
    </div>
  );
}
