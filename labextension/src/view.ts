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
  /** The first page of each source's. */
  tables?: Table[];
  /** In their place in format 1. Each is named for its file and line. */
  inputs?: ValueNode[];
}

export interface Headline {
  subject: string;
  middle: string;
  record: string;
  tone: "failure" | "hit" | "success" | "plain";
}

export interface RunView {
  /** The class of this run's static copy. */
  marker: string;
  status: "running" | "succeeded" | "failed" | "interrupted";
  headline: Headline;
  /** The checkpoint that it speaks of. */
  headlineOf: string | null;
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
  streams: Stream[];
  findings: Finding[];
  /** Whether it has had an action on a DataFrame. */
  hasQuery: boolean;
  flow: FlowView | null;
  activity: Activity | null;
}

export interface Stream {
  id: string;
  name: string;
  running: boolean;
  standing: string;
  onRestart: string;
  /** The latest first. */
  batches: { id: number; read: string; ignored: string; took: string }[];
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
  /** Whether a flow would show more of it. */
  isOfFlow?: boolean;
}

export interface FlowView {
  headline: string;
  findings: {
    kind: string;
    step: number | null;
    where: string;
    source: string;
    message: string;
    table: Table | null;
  }[];
  steps: FlowStep[];
  notes: string[];
}

export interface FlowStep {
  number: number;
  /** How far its branch is set in. */
  depth: number;
  name: string;
  detail: string;
  where: string;
  source: string;
  count: string;
  /** From 0 to 1, as are `passed` and `lost`. */
  band: number;
  flagged: boolean;
  facts: string;
  table: Table | null;
  inputs: { text: string; passed: number; lost: number; isKept: boolean; table: Table | null }[];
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
  /** Its column, and the commonest values that it fails on with their counts. */
  values: string | null;
  /** One for that expression, which has cured the captured rows. */
  replacement: string | null;
  focus: number | null;
  stack: Frame[];
  members: { id: string; position: string; record: string | null }[];
  /** The first page of its records. */
  table: Table | null;
  /** Whether they are a DataFrame's rows, whose types the kernel has not yet been asked for. */
  lacksTypes?: boolean;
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
  /** Null in an older saved run. */
  headline: Headline | null;
  message: string;
  position: string;
  /** For each frame of the group's stack. */
  locals: ValueNode[][];
  arguments: ValueNode[];
  chain: LinkedError[];
  columns: string[];
  types?: string[];
  omittedColumns?: number;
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

/** One page of a table. An older notebook has only the columns and the rows. */
export interface Table {
  /** Empty when the records have no common shape, and each is one cell. */
  columns: string[];
  types?: string[];
  /** The places of the columns at fault. */
  atFault?: number[];
  omittedColumns?: number;
  rows: TableRow[];
  total?: number;
  /** How many of `total` the kernel can give. */
  reachable?: number;
  /** In a flow, the name by which the kernel fetches its whole rows. */
  source?: string;
}

export interface TableRow {
  index: number;
  cells: string[];
  /** Shown in place of the index. */
  label?: string;
  /** Its checkpoint's. */
  id?: string;
  /** Its file and line. */
  place?: string;
  message?: string;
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
