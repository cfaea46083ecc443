import { useContext, useMemo, useState } from "preact/hooks";
import { DataGrid } from "../grid/DataGrid";
import { KernelContext } from "../host";
import type { MemberView, TableRow } from "../view";
import { Button } from "./Button";
import { Section } from "./Section";
import { ValueTree } from "./ValueTree";

interface Props {
  member: MemberView;
  hit: boolean;
  folded: boolean;
  /** Whether a grid above has the row of an error inside the JVM. */
  isInGrid: boolean;
  /** The record that a replay of this window is on. */
  replaying: number | undefined;
}

export function Window(props: Props) {
  const { member, replaying } = props;
  const kernel = useContext(KernelContext);
  if (member.window.length === 0) return null;
  const fetch = member.incomplete && kernel && (
    <Button
      icon="fetch"
      title="Run a job on this partition to bring the records that were too large to travel"
      disabled={kernel.busy}
      onClick={() => kernel.send("fetch", { checkpoint: member.id })}
    >
      Fetch the rest
    </Button>
  );
  if (member.alone) {
    // The row of an error inside the JVM has no neighbours.
    return (
      <Section title="Record" note={member.position}>
        <ValueTree
          label="Chosen record"
          values={member.window.map(({ value }) => ({ ...value, name: "record" }))}
          expanded={!props.isInGrid}
        />
      </Section>
    );
  }
  const around = `around ${member.position}${member.incomplete ? " (incomplete)" : ""}`;
  const note = replaying === undefined ? around : "click a record, or press Enter, to replay it";
  return (
    <Section title="Window" note={note} tools={fetch} folded={props.folded}>
      <Records key={member.id} {...props} />
    </Section>
  );
}

function Records({ member, hit, replaying }: Props) {
  const kernel = useContext(KernelContext);
  const replay = ({ index }: TableRow) => kernel?.send("replay_record", { index, step: null });
  const [chosen, choose] = useState<number | null>(null);
  const rows = member.window;
  const table = useMemo(() => ({ ...member, rows }), [member]);
  const row = rows.find(({ index }) => index === chosen) ?? rows.find(({ failing }) => failing);
  return (
    <>
      <DataGrid
        label="Records of the window"
        hit={hit}
        replaying={replaying}
        onActivate={replaying === undefined ? undefined : replay}
        table={table}
        source={`window ${member.id}`}
        chosen={row?.index}
        onChoose={({ index }) => choose(index)}
      />
      {row && (
        <div class="spa-record">
          <ValueTree key={row.index} label="Chosen record" values={[row.value]} expanded />
        </div>
      )}
    </>
  );
}
