import type { ValueNode } from "../view";
import { Icon } from "./Icon";
import { isTable, tableSummary } from "./ValueTable";
import type { TreeRow } from "./ValueTree";

const MARKS = {
  varies: "Differs between the members of this group",
  changed: "Set or altered by the latest step",
};

export type Mark = keyof typeof MARKS;

interface Props {
  row: TreeRow;
  mark: Mark | undefined;
  tabStop: boolean;
  onFocus: () => void;
  onToggle: () => void;
}

const KINDS: Record<string, string> = {
  str: "string",
  bytes: "string",
  int: "number",
  float: "number",
  bool: "keyword",
  NoneType: "keyword",
};
// Text longer than this may not fit on one line of a narrow panel.
const SHORT_TEXT = 30;

function describe({ type, size, children }: ValueNode): string {
  if (size === undefined) return type;
  const cut = children && children.length < size ? `${children.length} shown of ` : "";
  return `${type}, ${cut}${size.toLocaleString("en")}`;
}

export function ValueRow({ row, mark, tabStop, onFocus, onToggle }: Props) {
  const { node, level, open } = row;
  const expandable = node.children !== undefined || node.text.length > SHORT_TEXT;
  const kind = Object.hasOwn(KINDS, node.type) ? `spa-token-${KINDS[node.type]}` : "";
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: the tree handles its items' keys
    <div
      class="spa-value"
      style={{ paddingLeft: `${level * 16 - 8}px` }}
      role="treeitem"
      aria-level={level}
      aria-expanded={expandable ? open : undefined}
      tabIndex={tabStop ? 0 : -1}
      data-item
      data-mark={mark}
      onFocus={onFocus}
      // Dragging over a value to copy it must not fold it.
      onClick={() => getSelection()?.type !== "Range" && onToggle()}
    >
      <Icon name="right" />
      {node.name && <code class="spa-value-name spa-cut">{node.name}</code>}
      {node.name && <code class="spa-note">=</code>}
      <code class={`${open && !node.children ? "spa-whole" : "spa-cut"} ${kind}`}>
        {isTable(node) ? tableSummary(node) : node.text}
      </code>
      {mark && (
        <span class="spa-tag spa-marked" title={MARKS[mark]}>
          {mark}
        </span>
      )}
      {node.missing && (
        <span class="spa-tag spa-missing spa-cut" title={`Only a description: ${node.missing}`}>
          {node.missing}
        </span>
      )}
      <span class="spa-note spa-value-type" title="Type and length">
        {describe(node)}
      </span>
    </div>
  );
}
