import { useContext, useMemo, useState } from "preact/hooks";
import { useAsking } from "../asking";
import { ActivityBar } from "../components/ActivityBar";
import { Button } from "../components/Button";
import { Icon } from "../components/Icon";
import { Remark } from "../components/Remark";
import { Section } from "../components/Section";
import { Stepping } from "../components/stepping/Stepping";
import { DataGrid } from "../grid/DataGrid";
import { type Condition, type Done, KernelContext } from "../host";
import type { ReplayParts } from "../replay";
import { Narrowing } from "./Narrowing";
import type { TraceReport, TraceStep } from "./report";

export function Trace({ trace, parts }: { trace: TraceReport; parts?: ReplayParts }) {
  const kernel = useContext(KernelContext);
  const { steps, narrowed, minimal } = trace;
  const [open, setOpen] = useState(steps.find(({ current }) => current)?.number ?? null);
  const [unfolded, setUnfolded] = useState(false);
  const { activity, follow } = useAsking();
  const busy = activity?.busy ?? false;
  const run = (text: string, work: Promise<Done> | undefined) =>
    follow(text, async () => ((await work)?.isStopped ? "Stopped." : null));
  const toggle = ({ number, table }: TraceStep) => {
    setOpen(open === number ? null : number);
    if (kernel && !table) run("Counting its rows…", kernel.ask("count_step", { step: number }));
  };
  const narrow = (step: number, condition: Condition) =>
    run("Tracing those rows…", kernel?.ask("narrow", { step, ...condition }));

  const line = (step: TraceStep, at: number) => {
    if (!step.folded || unfolded) {
      return (
        <li key={step.number} class="spa-inset">
          <StepLine step={step} isOpen={open === step.number} onClick={() => toggle(step)} />
          {open === step.number && (
            <StepRows key={narrowed.join()} step={step} busy={busy} onNarrow={narrow} />
          )}
        </li>
      );
    }
    if (steps[at - 1]?.folded) return null;
    const count = steps.slice(at).findIndex(({ folded }) => !folded);
    return (
      <li key={step.number}>
        <button
          type="button"
          class="spa-trace-line spa-trace-fold"
          onClick={() => setUnfolded(true)}
        >
          Show {count} more steps, {step.number} to {step.number + count - 1}
        </button>
      </li>
    );
  };

  return (
    <>
      <div class="spa-bar">
        <strong class="spa-grow">{trace.headline}</strong>
        {kernel && (
          <Button
            primary
            icon="trace"
            title="Find the few inputs that alone give a wrong result; runs your code many times"
            disabled={busy}
            onClick={() =>
              run("Running the pipeline on fewer and fewer inputs…", kernel.ask("minimize", {}))
            }
          >
            Minimize
          </Button>
        )}
      </div>
      {narrowed.length > 0 && (
        <div class="spa-bar">
          <span class="spa-grow">
            Narrowed at <code>{narrowed.join("; then at ")}</code>
          </span>
          {kernel && (
            <Button
              icon="back"
              title="Take the latest narrowing back"
              disabled={busy}
              onClick={() => run("Going back…", kernel.ask("undo_narrowing", {}))}
            >
              Undo
            </Button>
          )}
        </div>
      )}
      {trace.notes.map((note) => (
        <Remark key={note} icon="warning" label="About this trace">
          {note}
        </Remark>
      ))}
      <ActivityBar activity={activity} onStop={() => kernel?.send("stop", {})} />
      {minimal && <Minimal key={narrowed.join()} {...minimal} parts={parts} />}
      <ol class="spa-trace-steps" aria-label="Steps">
        {steps.map(line)}
      </ol>
    </>
  );
}

function StepLine({
  step,
  isOpen,
  onClick,
}: {
  step: TraceStep;
  isOpen: boolean;
  onClick: () => void;
}) {
  return (
    <button
      type="button"
      class="spa-trace-line"
      title={step.detail}
      aria-expanded={isOpen}
      aria-current={step.current}
      onClick={onClick}
    >
      <Icon name="right" />
      <span class="spa-note spa-trace-fact">{step.number}</span> <strong>{step.name}</strong>
      {step.note && <Icon name="warning" />} <code class="spa-cut">{step.detail}</code>{" "}
      <span class="spa-note spa-trace-fact">{step.reads}</span>{" "}
      <span class="spa-note spa-trace-fact spa-trace-where">{step.where}</span>{" "}
      <span class="spa-count">{step.count}</span>
    </button>
  );
}

interface RowsProps {
  step: TraceStep;
  busy: boolean;
  onNarrow: (step: number, condition: Condition) => void;
}

function StepRows({ step, busy, onNarrow }: RowsProps) {
  const kernel = useContext(KernelContext);
  // The whole report comes again when any part changes, which must not drop the pages at hand.
  const table = useMemo(() => step.table, [step.table === null]);
  if (!table) return kernel ? null : <div class="spa-empty">This step was not counted.</div>;
  if (!table.total) return <div class="spa-empty">No traced row passes this step.</div>;
  return (
    <DataGrid
      label={`Rows at step ${step.number}`}
      table={table}
      source={String(step.number)}
      beneath={(picked) =>
        kernel && (
          <Narrowing picked={picked} busy={busy} onNarrow={(test) => onNarrow(step.number, test)} />
        )
      }
    />
  );
}

function Minimal(props: NonNullable<TraceReport["minimal"]> & { parts?: ReplayParts }) {
  const { sentence, tables, parts } = props;
  const kernel = useContext(KernelContext);
  const [chosen, choose] = useState("0");
  const button = kernel && tables.length > 0 && (
    <Button
      icon="play"
      title="Replay the chosen input through the pipeline; side effects repeat"
      onClick={() => kernel.send("step_through", { checkpoint: chosen })}
    >
      Step through
    </Button>
  );
  return (
    <Section title="At fault" note={sentence} tools={button}>
      {tables.map((table, at) => (
        <DataGrid
          key={at}
          label="Inputs at fault"
          table={table}
          source={`minimal ${at}`}
          chosen={kernel ? chosen : undefined}
          onChoose={({ id }) => id && choose(id)}
        />
      ))}
      {parts?.replay && <Stepping replay={parts.replay} parts={parts} />}
    </Section>
  );
}
