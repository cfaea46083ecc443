import { createContext } from "preact";
import type { CellText } from "./extension";
import type { Scope } from "./fix";
import type { Query } from "./grid/columns";
import type { Breakpoint, FailureMode, Table } from "./view";

type Nothing = Record<string, never>;

/** Each command that a kernel takes, with its arguments. */
export interface Commands {
  find_all: { side_effects: boolean };
  locate: { checkpoint: string };
  fetch: { checkpoint: string };
  trace: { checkpoint: string };
  flow: { finding?: number };
  stop: Nothing;
  stop_stream: { stream: string };
  set_breakpoint: { file: string; line: number; when: string | null };
  clear_breakpoint: { file: string; line: number };
  set_mode: FailureMode;
  step_through: { checkpoint: string };
  step_into: { libraries: boolean };
  step_over: Nothing;
  step_out: Nothing;
  step_back: Nothing;
  restart: Nothing;
  next_record: Nothing;
  next_transformation: Nothing;
  to_action_result: Nothing;
  replay_record: { index: number; step: number | null };
  select_frame: { depth: number };
  evaluate: { source: string; frame: number };
  run_grid: Nothing;
  close_stepper: Nothing;
  look_again: Nothing;
  try_fix: Nothing;
  skip: { checkpoint: string };
  substitute: { checkpoint: string; literal: string };
  restore: { checkpoint: string };
  resume: { scope: Scope | null; ignore: number | null };
  stop_resuming: Nothing;
  discard: Nothing;
}

/** Each question that a kernel answers: its arguments, then its answer. */
export interface Questions {
  editor_code: [Nothing, { code: string }];
  open_editor: [{ group: string; depth: number }, { place: number; source: string }];
  edit: [{ place: number; source: string }, Nothing];
  use_replacement: [{ group: string }, Nothing];
  edited_source: [{ edit: number }, { source: string }];
  write_back: [{ edit: number; cells: CellText[] }, { id: string; source: string }];
  share: [{ name: string; page: boolean; live: boolean }, { path: string; cautions: string[] }];
  regression_test: [{ checkpoint: string }, { source: string; verdict: string }];
  table_page: [Query & { table: string; start: number; count: number; whole: boolean }, Table];
  open_record: [{ group: string; index: number }, { id: string }];
  name_types: [{ group: string }, Nothing];
  count_step: [{ step: number }, Done];
  narrow: [Condition & { step: number }, Done];
  undo_narrowing: [Nothing, Done];
  minimize: [Nothing, Done];
}

export interface Done {
  isStopped?: boolean;
}

/** A test of one column of a trace's rows, or with no `place`, of the whole record. */
export interface Condition {
  place: number | null;
  name: string;
  test: string;
  text: string;
}

/** A refusal rejects the promise. */
export type Ask = <Name extends keyof Questions>(
  name: Name,
  args: Questions[Name][0],
) => Promise<Questions[Name][1]>;

/** A frame whose function is to be edited, or a group's failing expression. */
export interface EditTarget {
  group: string;
  depth: number;
  file: string;
  function: string;
  /** The first line of its source. */
  start: number;
}

export type Send = <Name extends keyof Commands>(name: Name, args: Commands[Name]) => void;

/** Asks the host for a view of another group or member. Null stands for the group's first. */
export type Select = (group: string, checkpoint: string | null) => void;

export interface Kernel {
  send: Send;
  ask: Ask;
  /** Opens an editor. Null unless an action can be resumed. */
  edit: ((target: EditTarget) => void) | null;
  /** Whether `edit` takes an expression too. */
  editsExpressions?: boolean;
  /** Whether a Spark job that the panel started is running; no other starts meanwhile. */
  busy: boolean;
  /** Whether the cell is running. Commands then wait for it to end. */
  running: boolean;
  gutter: Breakpoint[];
}

/** Null in a host that has no kernel: the panel then offers no commands. */
export const KernelContext = createContext<Kernel | null>(null);
