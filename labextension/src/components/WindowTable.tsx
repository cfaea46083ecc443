import { useLayoutEffect, useRef } from "preact/hooks";
import { moveFocus } from "../keyboard";
import { centre } from "../scrolling";
import type { WindowRow } from "../view";
import { Icon } from "./Icon";

interface Props {
  columns: string[];
  rows: WindowRow[];
  chosen: number | undefined;
  onChoose: (index: number) => void;
}

export function WindowTable({ columns, rows, chosen, onChoose }: Props) {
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
  };
  const headings = columns.length > 0 ? columns : ["record"];
  return (
    <div ref={box} class="spa-window">
      {/* biome-ignore lint/a11y/noNoninteractiveElementToInteractiveRole: ARIA's own grid pattern */}
      <table role="grid" aria-label="Records of the window" onKeyDown={onKeyDown}>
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
          {rows.map(({ index, failing, cells, value }) => (
            <tr
              key={index}
              class={failing ? "spa-failing" : undefined}
              aria-selected={index === chosen}
              tabIndex={index === chosen ? 0 : -1}
              data-item
              onClick={() => onChoose(index)}
            >
              <th scope="row" aria-label={failing ? `${index}, the failing record` : undefined}>
                {failing && <Icon name="error" />}
                {index}
              </th>
              {cells.map((cell, column) => (
                <td
                  key={column}
                  class={cells.length === 1 ? "spa-spanning" : undefined}
                  colSpan={cells.length === 1 ? headings.length : undefined}
                >
                  {value.missing && column === 0 && (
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
