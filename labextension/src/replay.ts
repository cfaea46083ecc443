/** The JSON that `spa_jupyter/views/widget.py` writes. All its text is to be shown as text. */
import type { Activity, Place, SourceLine, ValueNode } from "./view";

/** Each part is null while no replay is open, and all but the first while one is loading. */
export interface ReplayParts {
  replay: Replay | null;
  stop: Stop | null;
  /** The source of the chosen frame, with no line marked. */
  listing: SourceLine[] | null;
  /** Locals as they were at some earlier stop. */
  scope: ValueNode[] | null;
  printed: string | null;
  entries: ConsoleEntry[] | null;
  grid: Grid | null;
}

export interface Replay {
  checkpoint: string;
  activity: Activity | null;
  divergence: string | null;
  currentCode: boolean;
  gridIsStale: boolean;
  result: { value: ValueNode; scope: string; printed: string } | null;
}

export interface Stop {
  kind: "line" | "expression" | "call" | "return" | "exception" | "busy" | "end";
  sentence: string;
  index: number;
  step: number;
  canGoBack: boolean;
  stack: Place[];
  omittedFrames: number;
  returned: ValueNode | null;
  error: Raised | null;
  note: string | null;
  /** The chosen frame, which the rest describes. It is -1 if there are no frames. */
  depth: number;
  /** The marked lines, to stand in for those of `listing`. */
  lines: SourceLine[];
  names: string[];
  /** The locals that are not as in `scope`. */
  overlaid: ValueNode[];
  changed: string[];
  /** On a step of a DataFrame, which has no frames. */
  dataframe: DataFrameStep | null;
}

export interface DataFrameStep {
  place: Place | null;
  lines: SourceLine[];
  parts: ExpressionPart[];
  omittedParts: number;
  title: string;
  columns: ValueNode[];
  changed: string[];
  omittedColumns: number;
  /** The heading of `others`, if the step takes other rows together with this one. */
  company: string | null;
  others: ValueNode[];
  othersCount: string;
  hasUdf: boolean;
  hasSeveral: boolean;
  hasEarlier: boolean;
  hasLater: boolean;
}

export interface ExpressionPart {
  expression: string;
  depth: number;
  value: string | null;
  type: string | null;
  raises: string | null;
  /** Whether it raises the error itself, and not through one of its parts. */
  isCause: boolean;
  skipped: boolean;
}

export interface Raised {
  errorType: string;
  message: string;
}

export interface ConsoleEntry {
  source: string;
  result: ValueNode | null;
  error: Raised | null;
  printed: string;
}

export interface Grid {
  columns: string[];
  rows: { index: number; record: string; cells: GridCell[] }[];
}

export interface GridCell {
  fate: "passed" | "filtered" | "failed" | "not reached" | "unfinished";
  text: string;
}

export function linesAt(stop: Stop, listing: SourceLine[]): SourceLine[] {
  return listing.map((line) => stop.lines.find(({ number }) => number === line.number) ?? line);
}

export function localsAt(stop: Stop, scope: ValueNode[]): ValueNode[] {
  const known = new Map([...scope, ...stop.overlaid].map((node) => [node.name, node]));
  return stop.names.flatMap((name) => known.get(name) ?? []);
}
