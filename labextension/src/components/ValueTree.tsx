import { useState } from "preact/hooks";
import { itemsOf, moveFocus } from "../keyboard";
import type { ValueNode } from "../view";
import { Steady } from "./Steady";
import { type Mark, ValueRow } from "./ValueRow";
import { isTable, ValueTable } from "./ValueTable";

interface Props {
  label: string;
  values: ValueNode[];
  /** The names of the values that carry `mark`. */
  marked?: string[];
  mark?: Mark;
  /** Whether the first value starts expanded. */
  expanded?: boolean;
}

export interface TreeRow {
  path: string;
  parent: string | null;
  level: number;
  node: ValueNode;
  open: boolean;
}

function visibleRows(nodes: ValueNode[], open: Set<string>, parent: TreeRow | null): TreeRow[] {
  return nodes.flatMap((node, position) => {
    // Locals go by name, to stay open from one failure to the next. Masked keys may be alike.
    const path = parent ? `${parent.path}/${position}` : node.name;
    const level = (parent?.level ?? 0) + 1;
    // A table starts open, so for it the set holds those that were closed.
    const row = {
      path,
      parent: parent?.path ?? null,
      level,
      node,
      open: open.has(path) !== isTable(node),
    };
    return [
      row,
      ...(row.open && !isTable(node) ? visibleRows(node.children ?? [], open, row) : []),
    ];
  });
}

/** Values as a tree. Opening a value that has no parts shows its whole text. */
export function ValueTree({ label, values, marked = [], mark, expanded = false }: Props) {
  const [open, setOpen] = useState(
    new Set(expanded && values[0] && !isTable(values[0]) ? [values[0].name] : []),
  );
  const [focused, setFocused] = useState<string | null>(null);
  const rows = visibleRows(values, open, null);
  const tabStop = rows.find((row) => row.path === focused) ?? rows[0];

  const markOf = ({ level, node }: TreeRow) =>
    level === 1 && marked.includes(node.name) ? mark : undefined;

  const toggle = ({ path }: TreeRow) => {
    const next = new Set(open);
    if (!next.delete(path)) next.add(path);
    setOpen(next);
  };

  const onKeyDown = (event: KeyboardEvent) => {
    if (moveFocus(event) !== null) return;
    const items = itemsOf(event);
    const at = items.indexOf(event.target as HTMLElement);
    const row = rows[at];
    if (!row) return;
    if ([row.open ? "ArrowLeft" : "ArrowRight", "Enter", " "].includes(event.key)) toggle(row);
    else if (event.key === "ArrowLeft")
      items[rows.findIndex((r) => r.path === row.parent)]?.focus();
    else if (event.key === "ArrowRight" && row.node.children) items[at + 1]?.focus();
    else return;
    event.preventDefault();
  };

  return (
    <div class="spa-tree" role="tree" aria-label={label} onKeyDown={onKeyDown}>
      {rows.map((row) => (
        <Steady key={row.path} on={[row.node, open, row === tabStop, markOf(row)]}>
          <ValueRow
            row={row}
            mark={markOf(row)}
            tabStop={row === tabStop}
            onFocus={() => setFocused(row.path)}
            onToggle={() => toggle(row)}
          />
          {row.open && isTable(row.node) && <ValueTable node={row.node} />}
        </Steady>
      ))}
    </div>
  );
}
