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

export function ValueTable({ node, level }: { node: ValueNode; level: number }) {
  const rows = node.children ?? [];
  return (
    <div class="spa-window spa-table" style={{ marginLeft: `${level * 16 + 12}px` }}>
      <table aria-label={node.name}>
        <thead>
          <tr>
            <th scope="col">#</th>
            {rows[0]?.children?.map(({ name }, column) => (
              <th key={column} scope="col">
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, number) => (
            <tr key={number}>
              <th scope="row">{row.name}</th>
              {row.children?.map(({ text }, column) => (
                <td key={column} title={text}>
                  {text}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
