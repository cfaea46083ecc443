import { useLayoutEffect, useRef } from "preact/hooks";
import { moveFocus } from "../keyboard";
import { centre } from "../scrolling";
import type { TableRow } from "../view";
import { Icon } from "./Icon";

interface Props {
  label: string;
  columns: string[];
  rows: TableRow[];
  /** Whether the marked row is a hit, rather than a failure. */
  hit?: boolean;
  /** The record that a replay is on. */
  replaying?: number;
  chosen: number | undefined;
  onChoose: (index: number) => void;
  /** On a click or Enter; the arrow keys only choose. */
  onActivate?: (index: number) => void;
}

export function WindowTable(props: Props) {
  const { label, columns, rows, hit, replaying, chosen, onChoose, onActivate } = props;
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    // A widget is drawn before it is put on the page, and has no size until then.
    const observer = new ResizeObserver(() => centre(box.current, "[aria-selected=true] th"));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  const onKeyDown = (event: KeyboardEvent) => {
    const row = rows[moveFocus(event) ?? -1];
    if (row) onChoose(row.index);
    else if (event.key === "Enter" && chosen !== undefined) onActivate?.(chosen);
  };
  const headings = columns.length > 0 ? columns : ["record"];
  return (
    <div ref={box} class="spa-window">
      {/* biome-ignore lint/a11y/noNoninteractiveElementToInteractiveRole: ARIA's own grid pattern */}
      <table role="grid" aria-label={label} onKeyDown={onKeyDown}>
        <thead>
          <tr>
            <th scope="col">#</th>
            {headings.map((heading, column) => (
              <th key={column} scope="col">
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(({ index, label, failing, cells, value }) => (
            <tr
              key={index}
              class={failing ? "spa-failing" : undefined}
              aria-selected={index === chosen}
              tabIndex={index === chosen ? 0 : -1}
              data-item
              aria-current={index === replaying}
              onClick={() => {
                onChoose(index);
                onActivate?.(index);
              }}
            >
              <th
                scope="row"
                aria-label={failing ? `${index}, the ${hit ? "hit" : "failing"} record` : undefined}
              >
                {index === replaying && <Icon name="play" />}
                {failing && <Icon name={hit ? "point" : "error"} />}
                {label ?? index}
              </th>
              {cells.map((cell, column) => (
                <td
                  key={column}
                  class={cells.length === 1 ? "spa-spanning" : undefined}
                  colSpan={cells.length === 1 ? headings.length : undefined}
                >
                  {value?.missing && column === 0 && (
                    <span class="spa-tag spa-missing">{value.missing}</span>
                  )}
                  {cell}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
