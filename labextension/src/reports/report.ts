/** The JSON that `spa_jupyter/views/reports/` writes. All its text is to be shown as text. */
import type { FlowView, Table } from "../view";

export type ReportView = TraceReport | AlignmentReport | FlowReport;

export interface TraceReport {
  kind: "trace";
  headline: string;
  notes: string[];
  steps: TraceStep[];
  /** The conditions by which it was narrowed, the latest last. */
  narrowed: string[];
  /** With a table for each source. */
  minimal: { sentence: string; tables: Table[] } | null;
}

export interface TraceStep {
  number: number;
  name: string;
  detail: string;
  where: string;
  /** The steps that it reads, unless that is only the one before. */
  reads: string;
  note: string | null;
  current: boolean;
  /** Whether it is one of a run of steps that is folded away. */
  folded: boolean;
  count: string;
  /** Null until it has been counted. */
  table: Table | null;
}

export interface AlignmentReport {
  kind: "alignment";
  headline: string;
  scope: string;
  stages: {
    name: string;
    size: string;
    verdict: string;
    shares: [kind: string, percent: number][];
    /** Null if it has no details. */
    reference: string | null;
    isFirst: boolean;
    remarks: string[];
    differences: { kind: string; sentence: string; source: string; table: Table }[];
  }[];
}

export interface FlowReport {
  kind: "flow";
  flow: FlowView;
}
