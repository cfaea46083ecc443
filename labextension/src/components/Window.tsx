import { useContext, useState } from "preact/hooks";
import { KernelContext } from "../host";
import type { MemberView } from "../view";
import { Button } from "./Button";
import { Section } from "./Section";
import { ValueTree } from "./ValueTree";
import { WindowTable } from "./WindowTable";

export function Window({ member }: { member: MemberView }) {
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
  const note = `around ${member.position}${member.incomplete ? " (incomplete)" : ""}`;
  return (
    <Section title="Window" note={note} tools={fetch}>
      <Records key={member.id} member={member} />
    </Section>
  );
}

function Records({ member }: { member: MemberView }) {
  const [chosen, choose] = useState<number | null>(null);
  const rows = member.window;
  const row = rows.find(({ index }) => index === chosen) ?? rows.find(({ failing }) => failing);
  return (
    <>
      <WindowTable columns={member.columns} rows={rows} chosen={row?.index} onChoose={choose} />
      {row && (
        <div class="spa-record">
          <ValueTree key={row.index} label="Chosen record" values={[row.value]} expanded />
        </div>
      )}
    </>
  );
}
