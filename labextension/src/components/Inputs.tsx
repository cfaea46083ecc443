import { useMemo } from "preact/hooks";
import { tableOf } from "../grid/cells";
import { DataGrid } from "../grid/DataGrid";
import type { Trace, ValueNode } from "../view";
import { Remark } from "./Remark";
import { Section } from "./Section";

/** The input records that a checkpoint's record came from. */
export function Inputs({ trace }: { trace: Trace }) {
  const tables = useMemo(
    () => trace.tables ?? bySchema(trace.inputs ?? []).map((each) => tableOf(each, true)),
    [trace],
  );
  return (
    <Section title="Inputs" note={`traced to ${trace.note}`}>
      {trace.notes.map((note) => (
        <Remark key={note} icon="warning" label="About this trace">
          {note}
        </Remark>
      ))}
      {tables.map((table, at) => (
        <DataGrid
          key={at}
          label="Input records"
          table={table}
          source={`inputs ${trace.checkpoint} ${at}`}
        />
      ))}
    </Section>
  );
}

/** The rows of a join's two sources have different columns. */
function bySchema(inputs: ValueNode[]): ValueNode[][] {
  const schemaOf = ({ type, children }: ValueNode) =>
    type === "Row" ? JSON.stringify(children?.map(({ name }) => name)) : "";
  const schemas = [...new Set(inputs.map(schemaOf))];
  return schemas.map((schema) => inputs.filter((input) => schemaOf(input) === schema));
}
