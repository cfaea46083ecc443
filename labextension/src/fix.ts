/** The JSON that `spa_jupyter/views/content/runs.py` writes. All its text is to be shown as text. */
import type { Activity, ValueNode } from "./view";

export interface FixParts {
  /** Null unless an action can be resumed. */
  fix: Fix | null;
  /** Oldest first. */
  outcomes: Outcome[];
  work: Work;
}

export interface Fix {
  /** Whether the cell will go on, as a sentence. */
  standing: string;
  paused: boolean;
  /** False if no failure is one whose record can be dropped. */
  ignorable: boolean;
  /** Whether a row that failed in the JVM can be skipped. */
  skipsRows?: boolean;
  /** Whether an expression that failed in the JVM can be replaced. */
  editsExpressions?: boolean;
  /** The percentage to ignore with which a resume passes, if the failures are counted. */
  neededLimit: number | null;
  changes: Change[];
  unlistedChanges: number;
  notes: string[];
  trial: Trial | null;
  overrides: Override[];
}

export interface Change {
  name: string;
  lines: [kind: "added" | "removed" | "same" | "gap", text: string][];
}

export interface Trial {
  sentence: string;
  /** For and against keeping the old code's finished work. Null if there is none. */
  offer: string | null;
  notes: string[];
  cured: TriedList;
  stillFailing: TriedList;
  changed: TriedList;
}

export interface TriedList {
  count: number;
  rows: { position: string; record: string; before: string; after: string; fails: boolean }[];
}

export interface Override {
  checkpoint: string;
  position: string;
  /** Null for a record that is skipped. */
  replacement: string | null;
}

export interface Outcome {
  sentence: string;
  changes: Change[];
}

export interface Work {
  activity: Activity | null;
  resuming: boolean;
  edits: { function: string; home: string; inCell: boolean; written: boolean; inKernel: boolean }[];
  result: ValueNode | null;
}

/** What runs again. With none, it is all that changed code produced. */
export type Scope = "failed" | "persisted" | "all";
