/** The JSON that `spa_jupyter/views/view_model.py` writes. All its text is to be shown as text. */

export interface PanelView {
  run: RunView;
  groups: GroupSummary[];
  /** The chosen group and member; null when nothing has failed. */
  group: GroupView | null;
  member: MemberView | null;
}

export interface RunView {
  /** The class of this run's static copy. */
  marker: string;
  status: "running" | "succeeded" | "failed" | "interrupted";
  headline: { errorType: string; sentence: string; record: string };
  tally: string;
  unlistedGroups: number;
  canFindAll: boolean;
  repeatsSideEffects: boolean;
  stages: Stage[];
  findings: Finding[];
  activity: Activity | null;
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
}

export interface GroupSummary {
  id: string;
  errorType: string;
  message: string;
  where: string;
  count: string;
}

export interface GroupView {
  id: string;
  errorType: string;
  count: number;
  hint: string | null;
  focus: number | null;
  stack: Frame[];
  members: { id: string; position: string; record: string | null }[];
}

export interface Frame {
  function: string;
  where: string;
  file: string;
  library: boolean;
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
  locatable: boolean;
  location: string | null;
  incomplete: boolean;
}

export interface LinkedError {
  relation: "raised from it" | "was being handled";
  errorType: string;
  message: string;
  stack: Frame[];
  locals: ValueNode[][];
}

export interface WindowRow {
  index: number;
  failing: boolean;
  cells: string[];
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
