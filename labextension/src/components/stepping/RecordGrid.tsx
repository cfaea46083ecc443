import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { KernelContext, type Send } from "../../host";
import { itemsOf, usePanelKeys } from "../../keyboard";
import type { Grid, GridCell, Stop } from "../../replay";
import { reveal } from "../../scrolling";
import { Button } from "../Button";
import { Section } from "../Section";

const FATES: Partial<Record<GridCell["fate"], string>> = {
  filtered: "filtered out",
  unfinished: "took too long",
};

interface Props {
  grid: Grid | null;
  stale: boolean;
  stop: Stop;
  busy: boolean;
}

/** The window as records by transformations. Making it runs them all, so it waits to be asked. */
export function RecordGrid({ grid, stale, stop, busy }: Props) {
  const kernel = useContext(KernelContext);
  const box = useRef<HTMLDivElement>(null);
  const run = () => kernel?.send("run_grid", {});
  usePanelKeys(box, (name, held) => {
    if (name === "G" && !held) run();
    return name === "G";
  });
  const button = (
    <Button
      icon="grid"
      title="Run every record of the window through each transformation"
      keys="G"
      disabled={busy}
      onClick={run}
    >
      {grid ? "Run again" : "Show grid"}
    </Button>
  );
  const note = !grid
    ? "what each transformation makes of each record"
    : stale
      ? "made before the restart"
      : "click a cell, or press Enter, to replay there";
  return (
    <div ref={box}>
      <Section title="Grid" note={note} tools={button}>
        {grid && kernel && <Cells grid={grid} stop={stop} send={kernel.send} />}
      </Section>
    </div>
  );
}

export function Cells({ grid, stop, send }: { grid: Grid; stop: Stop; send?: Send }) {
  const [tabStop, setTabStop] = useState(0);
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => reveal(box.current, "[aria-current=true]"), [stop.index, stop.step]);
  const width = grid.columns.length;
  const onKeyDown = (event: KeyboardEvent) => {
    const items = itemsOf(event);
    const at = items.indexOf(event.target as HTMLElement);
    const moves: Record<string, number> = {
      ArrowUp: -width,
      ArrowDown: width,
      ArrowLeft: at % width > 0 ? -1 : 0,
      ArrowRight: at % width < width - 1 ? 1 : 0,
    };
    const move = moves[event.key];
    if (move !== undefined) items[at + move]?.focus();
    else if (event.key === "Enter" || event.key === " ") items[at]?.click();
    else return;
    event.preventDefault();
  };
  const table = (
    // biome-ignore lint/a11y/noNoninteractiveElementToInteractiveRole: ARIA's own grid pattern
    <table role="grid" aria-label="Records by transformation" onKeyDown={onKeyDown}>
      <thead>
        <tr>
          {["#", "record", ...grid.columns].map((heading, column) => (
            <th key={column} scope="col" title={heading}>
              {heading}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {grid.rows.map(({ index, record, cells }, row) => (
          <tr key={index}>
            <th scope="row">{index}</th>
            <td title={record}>{record}</td>
            {cells.map(({ fate, text }, step) => (
              // biome-ignore lint/a11y/useKeyWithClickEvents: the table handles its cells' keys
              <td
                key={step}
                title={text || fate}
                aria-label={fate === "not reached" ? fate : undefined}
                aria-current={index === stop.index && step === stop.step}
                data-fate={fate}
                data-item
                tabIndex={row * width + step === tabStop ? 0 : -1}
                onFocus={() => setTabStop(row * width + step)}
                onClick={() => fate !== "not reached" && send?.("replay_record", { index, step })}
              >
                {FATES[fate] ?? text}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
  if (grid.columns.length === 0) {
    return <div class="spa-empty">This stage takes whole partitions, so it has no grid.</div>;
  }
  return (
    <div ref={box} class="spa-window spa-grid">
      {table}
    </div>
  );
}
