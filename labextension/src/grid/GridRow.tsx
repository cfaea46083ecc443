// biome-ignore-all lint/a11y/useFocusableInteractive: the grid keeps the focus, as rows come and go
import type { ComponentChildren } from "preact";
import { Icon } from "../components/Icon";
import type { Table, TableRow } from "../view";
import { CellText } from "./CellText";
import { readCell } from "./cells";
import { type Column, type Query, spans, textAt } from "./columns";

/** The columns that are drawn, each with its position among all. A gap stands for those skipped. */
export type Drawn = { column: Column; position: number; gap: number }[];

interface LineProps {
  drawn: Drawn;
  /** The position of the active cell, if it is in this line, and the id that it takes. */
  active: number | null;
  id: string;
  onPick: (position: number, element: HTMLElement) => void;
}

function cellProps({ column, position, gap }: Drawn[number], { active, id, onPick }: LineProps) {
  return {
    id: position === active ? id : undefined,
    "aria-colindex": position + 1,
    "data-active": position === active || undefined,
    "data-fault": column.atFault || undefined,
    "data-words": !column.isData || undefined,
    "data-pinned":
      position === 0 ? "label" : position === 1 && column.atFault ? "fault" : undefined,
    style: { width: `${column.width}px`, marginLeft: `${gap}px` },
    onClick: (event: Event) => onPick(position, event.currentTarget as HTMLElement),
  };
}

export function Headings({ query, ...line }: LineProps & { query: Query }) {
  const direction = query.descending ? "descending" : "ascending";
  return (
    <div class="spa-datagrid-head" role="row" aria-rowindex={1}>
      {line.drawn.map((each) => {
        const { key, name, type, atFault } = each.column;
        const isSorted = key === query.sortedBy && (key !== "label" || query.descending);
        return (
          <div
            key={key}
            role="columnheader"
            aria-sort={isSorted ? direction : undefined}
            title={`${name}${type && `: ${type}`}. Click to sort`}
            {...cellProps(each, line)}
          >
            <span class="spa-datagrid-name">
              {atFault && <Icon name="error" />}
              <span class="spa-cut">{shortened(name)}</span>
              {isSorted && <span aria-hidden="true">{query.descending ? "↓" : "↑"}</span>}
            </span>
            <small>{[type, atFault && "at fault"].filter(Boolean).join(", ")}</small>
          </div>
        );
      })}
    </div>
  );
}

/** Long names often differ only in their ends. */
function shortened(name: string): string {
  return name.length > 24 ? `${name.slice(0, 11)}…${name.slice(-12)}` : name;
}

interface RowProps extends LineProps {
  table: Table;
  /** Undefined until the kernel has sent it. */
  row: TableRow | undefined;
  position: number;
  top: number;
  isChosen: boolean;
  isReplaying: boolean;
  hit: boolean;
}

export function GridRow(props: RowProps) {
  const { table, row, drawn, hit } = props;
  const cell = (each: Drawn[number], row: TableRow): ComponentChildren => {
    const { key, isData } = each.column;
    const text = textAt(table, row, key) ?? "";
    if (key === "label") {
      const failing = `${text}, the ${hit ? "hit" : "failing"} record`;
      return (
        <div
          key={key}
          role="rowheader"
          aria-label={row.failing ? failing : undefined}
          {...cellProps(each, props)}
        >
          {props.isReplaying && <Icon name="play" />}
          {row.failing && <Icon name={hit ? "point" : "error"} />}
          {text}
        </div>
      );
    }
    const isFirst = isData && each === drawn.find(({ column }) => column.isData);
    const isWhole = isData && spans(table, row);
    if (isWhole && !isFirst) return null;
    const shown = isWhole ? (row.cells[0] ?? "") : text;
    return (
      <div
        key={key}
        role="gridcell"
        data-kind={isWhole ? "record" : isData ? readCell(shown).kind : undefined}
        {...cellProps(each, props)}
      >
        {isFirst && row.value?.missing && (
          <span class="spa-tag spa-missing">{row.value.missing}</span>
        )}
        {isData ? <CellText text={shown} /> : shown}
      </div>
    );
  };
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: the grid handles its rows' keys
    <div
      class={row?.failing ? "spa-datagrid-row spa-failing" : "spa-datagrid-row"}
      role="row"
      aria-rowindex={props.position + 2}
      aria-selected={props.isChosen}
      aria-current={props.isReplaying}
      aria-busy={!row}
      style={{ top: `${props.top}px` }}
      // Beyond the last column.
      onClick={({ target, currentTarget }) =>
        target === currentTarget && props.onPick(0, currentTarget)
      }
    >
      {row && drawn.map((each) => cell(each, row))}
    </div>
  );
}
