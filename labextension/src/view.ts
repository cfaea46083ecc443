/** The JSON that `spa_jupyter/views/content/` writes. All its text is to be shown as text. */
import type { FixParts } from "./fix";
import type { ReplayParts } from "./replay";

export interface PanelView extends ReplayParts, FixParts {
  run: RunView;
  groups: GroupSummary[];
  /** The chosen group and member; null when there is none to open on. */
  group: GroupView | null;
  member: MemberView | null;
  traces: Trace[];
}

export interface Trace {
  checkpoint: string;
  note: string;
  /** Where the trace is a superset, stops, or may differ from the job. */
  notes: string[];
  /** Each is named for its file and line. */
  inputs: ValueNode[];
}

export interface RunView {
  /** The class of this run's static copy. */
  marker: string;
  status: "running" | "succeeded" | "failed" | "interrupted";
  headline: {
    subject: string;
    middle: string;
    record: string;
    tone: "failure" | "hit" | "success" | "plain";
  };
  tally: string;
  hitTally: string;
  ignoredTally: string;
  losses: LossBar[];
  /** How many actions dropped records, besides those in `losses`. */
  unlistedLosses: number;
  unlistedGroups: Record<GroupListName, number>;
  gutter: Breakpoint[];
  nextMode: FailureMode | null;
  canFindAll: boolean;
  repeatsSideEffects: boolean;
  stages: Stage[];
  findings: Finding[];
  activity: Activity | null;
}

export type GroupListName = "failures" | "hits" | "ignored";

export interface LossBar {
  action: string;
  where: string;
  /** How often a loop called the action there. The figures are those of the worst call. */
  calls: number;
  figures: string;
  verdict: string;
  over: boolean;
  exact: boolean;
  /** From 0 to 1, as is `limit`. */
  filled: number;
  limit: number | null;
}

export interface Breakpoint {
  file: string;
  line: number;
  where: string;
  when: string | null;
}

export interface FailureMode {
  mode: "debug" | "ignore" | "ignore-and-debug";
  threshold: number;
}

export interface Activity {
  text: string;
  busy: boolean;
  failed: boolean;
}

export interface Stage {
  id: number;
  name: string;
  tasks: number;
  done: number;
  running: number;
  failed: number;
  skipped: boolean;
}

export interface Finding {
  message: string;
  where: string;
  records: ValueNode[];
}

export interface GroupSummary {
  id: string;
  list: GroupListName;
  errorType: string;
  message: string;
  where: string;
  /** What sets it apart from a group with the same error at the same line. */
  distinction: string | null;
  count: string;
}

export interface GroupView {
  id: string;
  errorType: string;
  kind: "failure" | "ignored" | "breakpoint" | "watchpoint";
  count: number;
  hint: string | null;
  /** The SQL expression of an error inside the JVM. */
  expression: string | null;
  focus: number | null;
  stack: Frame[];
  members: { id: string; position: string; record: string | null }[];
  /** A watchpoint's records. A row's index is its member's place in `members`. */
  table: { columns: string[]; rows: TableRow[] } | null;
}

export interface Place {
  function: string;
  where: string;
  file: string;
  library: boolean;
}

export interface Frame extends Place {
  lines: SourceLine[];
  /** The locals that differ between the members of the group. */
  varying: string[];
}

export interface SourceLine {
  number: number;
  current: boolean;
  pieces: [text: string, kind: string, marked: boolean][];
}

export interface MemberView {
  id: string;
  group: string;
  message: string;
  position: string;
  /** For each frame of the group's stack. */
  locals: ValueNode[][];
  arguments: ValueNode[];
  chain: LinkedError[];
  columns: string[];
  window: WindowRow[];
  /** Whether the record's text is neither masked nor cut. */
  verbatim: boolean;
  locatable: boolean;
  location: string | null;
  incomplete: boolean;
  replayable: boolean;
  traceable: boolean;
  /** Whether the record is in no partition, and so has no window. */
  alone: boolean;
  /** The whole row of a DataFrame. */
  row: ValueNode | null;
  remark: string | null;
}

export interface LinkedError {
  relation: "raised from it" | "was being handled";
  errorType: string;
  message: string;
  stack: Frame[];
  locals: ValueNode[][];
}

export interface TableRow {
  index: number;
  cells: string[];
  /** Shown in place of the index. */
  label?: string;
  failing?: boolean;
  value?: ValueNode;
}

export interface WindowRow extends TableRow {
  value: ValueNode;
}

export interface ValueNode {
  name: string;
  type: string;
  text: string;
  size?: number;
  children?: ValueNode[];
  /** Why only a description of the value came. */
  missing?: string;
}
