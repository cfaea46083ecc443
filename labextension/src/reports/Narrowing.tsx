import { useLayoutEffect, useState } from "preact/hooks";
import { Button } from "../components/Button";
import type { Picked } from "../grid/DataGrid";
import type { Condition } from "../host";

const TESTS = ["=", "≠", "<", "≤", ">", "≥", "contains", "is null", "is not null"];

interface Props {
  picked: Picked | null;
  busy: boolean;
  onNarrow: (condition: Condition) => void;
}

/** A test of one column, filled in from the cell that the user is on. */
export function Narrowing({ picked, busy, onNarrow }: Props) {
  const [test, setTest] = useState("=");
  const [text, setText] = useState("");
  const { column, cell } = picked ?? {};
  useLayoutEffect(() => {
    setText(cell?.plain.replace(cell.isCut ? /…$/ : "", "") ?? "");
    setTest(cell?.kind === "null" ? "is null" : cell?.isCut ? "contains" : "=");
  }, [column?.key, cell?.plain, cell?.kind]);
  if (!column?.isData) {
    return <div class="spa-narrowing spa-note">Click a value to keep only the rows like it.</div>;
  }
  const place = typeof column.key === "number" ? column.key : null;
  const narrow = () => busy || onNarrow({ place, name: column.name, test, text });
  return (
    <div class="spa-narrowing" role="group" aria-label="Narrow the trace">
      Keep the rows where <code>{column.name}</code>
      <select
        class="spa-field"
        aria-label="Test"
        value={test}
        onChange={(event) => setTest(event.currentTarget.value)}
      >
        {TESTS.map((each) => (
          <option key={each}>{each}</option>
        ))}
      </select>
      {!test.startsWith("is ") && (
        <input
          class="spa-field"
          aria-label="Value"
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
          onKeyDown={(event) => event.key === "Enter" && narrow()}
        />
      )}
      <Button title="Trace only these rows; runs Spark jobs" disabled={busy} onClick={narrow}>
        Narrow
      </Button>
    </div>
  );
}
