/**
 * The JSON that `spa_jupyter/views/saved.py` writes. It may come from anyone, so every part is
 * checked before any is drawn. Saved notebooks outlive releases: add only optional fields.
 */
import * as v from "valibot";
import type { ReportView } from "../reports/report";
import type { ValueNode } from "../view";

const VERSIONS = { "spa-view": 2, "spa-run": 1, "spa-report": 1 };
type Format = keyof typeof VERSIONS;

const text = v.string();
const count = v.pipe(v.number(), v.finite());
const flag = v.boolean();
// One by one: destructuring the module would bundle the whole of it.
const [list, orNull, oneOf] = [v.array, v.nullable, v.picklist];
const [object, optional] = [v.object, v.optional];

const value: v.GenericSchema<ValueNode> = object({
  name: text,
  type: text,
  text,
  size: optional(count),
  children: optional(list(v.lazy(() => value))),
  missing: optional(text),
});
const lines = list(
  object({ number: count, current: flag, pieces: list(v.tuple([text, text, flag])) }),
);
const place = { function: text, where: text, file: text, library: flag };
const stack = list(object({ ...place, lines, varying: list(text) }));
const raised = object({ errorType: text, message: text });
const changes = list(
  object({ name: text, lines: list(v.tuple([oneOf(["added", "removed", "same", "gap"]), text])) }),
);

const layout = {
  columns: list(text),
  types: optional(list(text)),
  omittedColumns: optional(count),
};
const rowCount = v.pipe(count, v.integer(), v.minValue(0));
const records = object({
  ...layout,
  atFault: optional(list(count)),
  rows: list(
    object({
      index: count,
      cells: list(text),
      label: text,
      id: optional(text),
      place: optional(text),
      message: optional(text),
    }),
  ),
  total: optional(rowCount),
});
// In format 1, a flow's rows are bare cells, with their total only in a caption.
const captioned = v.pipe(
  object({ columns: list(text), rows: list(list(text)), caption: text }),
  v.transform(({ columns, rows, caption }) => ({
    columns,
    rows: rows.map((cells, index) => ({ index, cells, label: String(index + 1) })),
    total: Number(/of ([\d,]+)/.exec(caption)?.[1]?.replaceAll(",", "") ?? rows.length),
  })),
);
const table = orNull(v.union([captioned, records]));
const share = v.pipe(count, v.minValue(0), v.maxValue(1));
const flow = object({
  headline: text,
  findings: list(
    object({ kind: text, step: orNull(count), where: text, source: text, message: text, table }),
  ),
  steps: list(
    object({
      number: count,
      depth: count,
      name: text,
      detail: text,
      where: text,
      source: text,
      count: text,
      band: share,
      flagged: flag,
      facts: text,
      table,
      inputs: list(object({ text, passed: share, lost: share, isKept: flag, table })),
    }),
  ),
  notes: list(text),
});

const headline = object({
  subject: text,
  middle: text,
  record: text,
  tone: oneOf(["failure", "hit", "success", "plain"]),
});
const run = object({
  marker: v.pipe(text, v.regex(/^spa-run-[\w-]*$/)),
  status: oneOf(["running", "succeeded", "failed", "interrupted"]),
  headline,
  headlineOf: optional(orNull(text), null),
  tally: text,
  hitTally: text,
  ignoredTally: text,
  losses: list(
    object({
      action: text,
      where: text,
      calls: count,
      figures: text,
      verdict: text,
      over: flag,
      exact: flag,
      filled: count,
      limit: orNull(count),
    }),
  ),
  unlistedLosses: count,
  unlistedGroups: object({ failures: count, hits: count, ignored: count }),
  streams: optional(
    list(
      object({
        id: text,
        name: text,
        running: flag,
        standing: text,
        onRestart: text,
        batches: list(object({ id: count, read: text, ignored: text, took: text })),
      }),
    ),
    [],
  ),
  findings: list(object({ message: text, where: text, records: optional(list(value), []) })),
  flow: optional(orNull(flow), null),
});

const summary = object({
  id: text,
  list: oneOf(["failures", "hits", "ignored"]),
  errorType: text,
  message: text,
  where: text,
  distinction: orNull(text),
  count: text,
});

const group = object({
  id: text,
  errorType: text,
  kind: oneOf(["failure", "ignored", "breakpoint", "watchpoint"]),
  count,
  hint: orNull(text),
  expression: orNull(text),
  values: optional(orNull(text), null),
  replacement: optional(orNull(text), null),
  focus: orNull(count),
  stack,
  members: list(object({ id: text, position: text, record: orNull(text) })),
  table: orNull(records),
});

const member = object({
  id: text,
  group: text,
  headline: optional(orNull(headline), null),
  message: text,
  position: text,
  locals: list(list(value)),
  arguments: list(value),
  chain: list(
    object({
      relation: oneOf(["raised from it", "was being handled"]),
      ...raised.entries,
      stack,
      locals: list(list(value)),
    }),
  ),
  ...layout,
  window: list(object({ index: count, failing: flag, cells: list(text), value })),
  verbatim: flag,
  locatable: flag,
  location: orNull(text),
  incomplete: flag,
  replayable: flag,
  traceable: flag,
  alone: optional(flag, false),
  row: orNull(value),
  remark: orNull(text),
});

const tried = object({
  count,
  rows: list(object({ position: text, record: text, before: text, after: text, fails: flag })),
});
const fix = object({
  standing: text,
  paused: flag,
  ignorable: optional(flag, true),
  neededLimit: optional(orNull(count), null),
  changes,
  unlistedChanges: count,
  notes: list(text),
  trial: orNull(
    object({
      sentence: text,
      offer: optional(orNull(text), null),
      notes: list(text),
      cured: tried,
      stillFailing: tried,
      changed: tried,
    }),
  ),
  overrides: list(object({ checkpoint: text, position: text, replacement: orNull(text) })),
});

const dataframeStep = object({
  place: orNull(object(place)),
  lines,
  parts: list(
    object({
      expression: text,
      depth: count,
      value: orNull(text),
      type: orNull(text),
      raises: orNull(text),
      isCause: flag,
      skipped: flag,
    }),
  ),
  omittedParts: count,
  title: text,
  columns: list(value),
  changed: list(text),
  omittedColumns: count,
  company: orNull(text),
  others: list(value),
  othersCount: text,
  hasUdf: flag,
  hasSeveral: flag,
  hasEarlier: flag,
  hasLater: flag,
});
const moment = object({
  kind: oneOf(["line", "expression", "call", "return", "exception", "busy", "end"]),
  sentence: text,
  index: count,
  step: count,
  omittedFrames: count,
  returned: optional(value),
  given: optional(value),
  error: optional(raised),
  note: optional(text),
  printed: optional(text, ""),
  dataframe: optional(dataframeStep),
});
const fate = oneOf(["passed", "filtered", "failed", "not reached", "unfinished"]);
const recording = v.pipe(
  object({
    title: text,
    start: optional(count, 0),
    divergence: orNull(text),
    /** A moment, then for each frame its place, its locals and those that changed; all by number. */
    stops: list(v.tuple([count, list(v.tuple([count, list(count), list(count)]))])),
    moments: list(moment),
    places: list(object({ ...place, listing: count, lines })),
    listings: list(lines),
    values: list(value),
    entries: list(
      object({ source: text, result: orNull(value), error: orNull(raised), printed: text }),
    ),
    result: orNull(object({ value, scope: text, printed: text })),
    grid: orNull(
      object({
        columns: list(text),
        rows: list(object({ index: count, record: text, cells: list(object({ fate, text })) })),
      }),
    ),
  }),
  v.check(({ stops, moments }) => stops.length > 0 && stops.every(([at]) => at in moments)),
);

const saved = object({
  run,
  groups: list(summary),
  details: list(group),
  members: list(member),
  fix: orNull(fix),
  outcomes: list(object({ sentence: text, changes })),
  recordings: list(recording),
  traces: list(
    object({
      checkpoint: text,
      note: text,
      notes: optional(list(text), []),
      tables: optional(list(records)),
      inputs: optional(list(value)),
    }),
  ),
  remark: orNull(text),
});

const trace = object({
  kind: v.literal("trace"),
  headline: text,
  notes: list(text),
  steps: list(
    object({
      number: count,
      name: text,
      detail: text,
      where: text,
      reads: text,
      note: orNull(text),
      current: flag,
      folded: flag,
      count: text,
      table: orNull(records),
    }),
  ),
  narrowed: list(text),
  minimal: orNull(object({ sentence: text, tables: list(records) })),
});
const alignment = object({
  kind: v.literal("alignment"),
  headline: text,
  scope: text,
  stages: list(
    object({
      name: text,
      size: text,
      verdict: text,
      shares: list(v.tuple([text, count])),
      reference: orNull(text),
      isFirst: flag,
      remarks: list(text),
      differences: list(object({ kind: text, sentence: text, source: text, table: records })),
    }),
  ),
});
const savedReport = object({
  report: v.variant("kind", [trace, alignment, object({ kind: v.literal("flow"), flow })]),
});

export type SavedView = v.InferOutput<typeof saved>;
export type Recording = v.InferOutput<typeof recording>;
export type Reading = { view: SavedView } | { refusal: string };

const DAMAGED = "This saved run is damaged or cut short, so it cannot be shown.";
const envelope = v.looseObject({
  format: text,
  version: v.pipe(count, v.integer(), v.minValue(1)),
});

/** Reads the text of a view, or of a `.spa` file, which holds one. */
export function read(json: string, format: "spa-view" | "spa-run"): Reading {
  try {
    return opened(JSON.parse(json), format);
  } catch {
    // Bad JSON, or values nested past the stack's depth.
    return { refusal: /^\s*\{/.test(json) ? DAMAGED : "This is not a run saved by Spa." };
  }
}

/** Reads what `spa.trace`, `spa.align` or `spa.flow` left in a notebook. */
export function readReport(json: string): { report: ReportView } | { refusal: string } {
  try {
    const data = v.parse(envelope, JSON.parse(json));
    return ifNewer(data.version, "spa-report") ?? v.parse(savedReport, data);
  } catch {
    return { refusal: DAMAGED };
  }
}

function ifNewer(version: number, format: Format) {
  if (version <= VERSIONS[format]) return null;
  const formats = `It has format ${version}, and this Spa reads up to ${VERSIONS[format]}.`;
  return { refusal: `A newer Spa saved this run. ${formats} Upgrade spa-jupyter to see it.` };
}

function opened(data: unknown, format: Format): Reading {
  if (!v.is(envelope, data) || data.format !== format) {
    return { refusal: format === "spa-run" ? "This is not a run saved by Spa." : DAMAGED };
  }
  const newer = ifNewer(data.version, format);
  if (newer) return newer;
  if (format === "spa-run") return opened(data.view, "spa-view");
  const result = v.safeParse(saved, data, { abortEarly: true });
  return result.success ? { view: result.output } : { refusal: DAMAGED };
}
