import { useMemo } from "preact/hooks";
import { tableOf } from "../grid/cells";
import { DataGrid } from "../grid/DataGrid";
import { containKeys } from "../keyboard";
import type { ValueNode } from "../view";

/** A pandas or Arrow frame: its children are rows, and theirs are columns. */
export function isTable({ type, children }: ValueNode): boolean {
  return type === "DataFrame" && children?.[0]?.children !== undefined;
}

export function tableSummary({ size, children = [] }: ValueNode): string {
  const rows = size ?? children.length;
  const columns = children[0]?.children?.map(({ name }) => name).join(", ");
  return `${rows.toLocaleString("en")} row${rows === 1 ? "" : "s"} of ${columns}`;
}

export function ValueTable({ node }: { node: ValueNode }) {
  const table = useMemo(() => ({ ...tableOf(node.children ?? []), total: node.size }), [node]);
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: it keeps the grid's keys from the tree
    <div class="spa-inset" onKeyDown={containKeys}>
      <DataGrid label={node.name} table={table} />
    </div>
  );
}
