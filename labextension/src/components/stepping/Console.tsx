import { useContext, useRef, useState } from "preact/hooks";
import { KernelContext } from "../../host";
import { usePanelKeys } from "../../keyboard";
import type { ConsoleEntry, Stop } from "../../replay";
import { useScrolledToEnd } from "../../scrolling";
import { ErrorMessage } from "../ErrorMessage";
import { Section } from "../Section";
import { ValueTree } from "../ValueTree";

export function Console({ entries, stop }: { entries: ConsoleEntry[]; stop: Stop }) {
  const place = stop.stack[stop.depth];
  return (
    <Section
      title="Console"
      note={stop.dataframe ? "SQL on this row" : place && `in ${place.function}`}
    >
      {entries.length > 0 && <Log entries={entries} />}
      <Prompt frame={stop.depth} sql={stop.dataframe !== null} />
    </Section>
  );
}

export function Log({ entries }: { entries: ConsoleEntry[] }) {
  const box = useRef<HTMLDivElement>(null);
  useScrolledToEnd(box, entries);
  return (
    <div ref={box} class="spa-log" role="log" aria-label="Console history">
      {entries.map(({ source, printed, result, error }, position) => (
        <div key={position}>
          <code class="spa-prompt spa-whole">{source}</code>
          {printed && <div class="spa-printed">{printed}</div>}
          {result && <ValueTree label={`Value of ${source}`} values={[result]} />}
          {error && <ErrorMessage {...error} />}
        </div>
      ))}
    </div>
  );
}

function Prompt({ frame, sql }: { frame: number; sql: boolean }) {
  const kernel = useContext(KernelContext);
  const field = useRef<HTMLInputElement>(null);
  // As typed, since the kernel's entries are masked. The last line is the one not yet sent.
  const [lines, setLines] = useState([""]);
  const [at, setAt] = useState(0);
  const [typed, setTyped] = useState("");
  usePanelKeys(field, (name) => {
    if (name !== "E") return false;
    field.current?.focus();
    field.current?.select();
    return true;
  });

  const recall = (position: number) => {
    const line = lines[position];
    if (line === undefined) return;
    if (at === lines.length - 1) setLines([...lines.slice(0, -1), typed]);
    setAt(position);
    setTyped(line);
  };
  const run = () => {
    if (!typed.trim()) return;
    kernel?.send("evaluate", { source: typed, frame });
    const sent = [...lines.slice(0, -1).filter((line) => line !== typed), typed];
    setLines([...sent, ""]);
    setAt(sent.length);
    setTyped("");
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.isComposing) return;
    if (event.key === "Enter") run();
    else if (event.key === "ArrowUp") recall(at - 1);
    else if (event.key === "ArrowDown") recall(at + 1);
    else if (event.key === "Escape") {
      field.current?.closest<HTMLElement>(".spa-panel")?.focus({ preventScroll: true });
    } else return;
    event.preventDefault();
    // With Ctrl, Enter would run the cell again.
    event.stopPropagation();
  };
  return (
    <div class="spa-prompt">
      <input
        ref={field}
        class="spa-field"
        aria-label="Evaluate"
        aria-keyshortcuts="E"
        placeholder={`${sql ? "A SQL expression" : "An expression or an assignment"} (E; Esc to leave)`}
        autocomplete="off"
        spellcheck={false}
        value={typed}
        onInput={(event) => setTyped(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
    </div>
  );
}
