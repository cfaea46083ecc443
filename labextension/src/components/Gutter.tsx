import type { Breakpoint } from "../view";

interface Props {
  line: number;
  point: Breakpoint | undefined;
  tabStop: boolean;
  onFocus: () => void;
  onToggle: () => void;
  onEdit: () => void;
}

/** A line's number, which sets and removes its breakpoint. */
export function Gutter({ line, point, tabStop, onFocus, onToggle, onEdit }: Props) {
  const edit = (event: Event) => {
    event.preventDefault();
    event.stopPropagation();
    onEdit();
  };
  const condition = point?.when ? ` when ${point.when}` : "";
  const click = point ? `Remove the breakpoint${condition}` : "Set a breakpoint";
  return (
    <button
      type="button"
      class="spa-line-number"
      title={`${click}. Right-click, or press C, for a condition.`}
      aria-label={`Breakpoint at line ${line}`}
      aria-pressed={point !== undefined}
      data-conditional={condition !== ""}
      data-item
      tabIndex={tabStop ? 0 : -1}
      onFocus={onFocus}
      onClick={onToggle}
      onContextMenu={edit}
      onKeyDown={(event) => event.key === "c" && !event.ctrlKey && !event.metaKey && edit(event)}
    >
      {line}
    </button>
  );
}
