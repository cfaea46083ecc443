import type { Trace } from "../view";
import { Remark } from "./Remark";
import { Section } from "./Section";
import { ValueTree } from "./ValueTree";

/** The input records that a checkpoint's record came from. */
export function Inputs({ trace }: { trace: Trace }) {
  return (
    <Section title="Inputs" note={`traced to ${trace.note}`}>
      {trace.notes.map((note) => (
        <Remark key={note} icon="warning" label="About this trace">
          {note}
        </Remark>
      ))}
      <div class="spa-inputs">
        <ValueTree label="Input records" values={trace.inputs} />
      </div>
    </Section>
  );
}
