import type { ComponentChildren } from "preact";
import { useContext, useMemo, useState } from "preact/hooks";
import { DataGrid } from "../grid/DataGrid";
import { KernelContext } from "../host";
import type { FlowStep, FlowView, Table } from "../view";
import { Button } from "./Button";
import { Icon } from "./Icon";
import { Section } from "./Section";

export function FlowButton(props: { finding?: number; children: ComponentChildren }) {
  const { finding, children } = props;
  const query = finding === undefined ? "the latest query" : "this query";
  const kernel = useContext(KernelContext);
  if (!kernel || kernel.running) return null;
  return (
    <Button
      icon="flow"
      title={`Count the rows at each step of ${query}. This runs it again, with its UDFs`}
      disabled={kernel.busy}
      onClick={() => kernel.send("flow", { finding })}
    >
      {children}
    </Button>
  );
}

export function Flow({ flow }: { flow: FlowView }) {
  const kernel = useContext(KernelContext);
  // That of a `why_not` or a `why_null`.
  const isAnswer = flow.steps.length === 0;
  return (
    <Section title={isAnswer ? "Findings" : "Flow"} note={flow.headline}>
      <div class="spa-flow">
        {flow.findings.map(({ kind, step, where, source, message, table }) => (
          <Opening
            key={kind + step + message}
            table={table}
            style="spa-flow-finding"
            isOpen={isAnswer}
          >
            <Icon name="warning" />
            <span>
              <strong>{kind}</strong> {message}{" "}
              <span class="spa-note">
                {[step !== null && `step ${step}`, where].filter(Boolean).join(", ")}
              </span>{" "}
              {isAnswer && <code>{source}</code>}
            </span>
          </Opening>
        ))}
        {flow.steps.map((step) => (
          <Step key={step.number} step={step} />
        ))}
        <div class="spa-note spa-flow-notes">
          {!isAnswer && kernel && "Click a step, a loss or a finding to fetch its rows. "}
          {flow.notes.join(" ")}
        </div>
      </div>
    </Section>
  );
}

function Step({ step }: { step: FlowStep }) {
  const indent = { paddingLeft: `${8 + 20 * step.depth}px` };
  return (
    <>
      {step.inputs.map(({ text, passed, lost, isKept, table }) => (
        <Opening key={text} table={table} style="spa-flow-line spa-flow-input">
          <span class="spa-flow-bands">
            <Band share={passed} style="spa-flow-passed" />
            <Band share={lost} style={isKept ? "spa-flow-unmatched" : "spa-flow-lost"} />
          </span>
          <span />
          <span class="spa-note" style={indent}>
            {text}
          </span>
        </Opening>
      ))}
      <Opening table={step.table} style="spa-flow-line spa-flow-step">
        <span class="spa-flow-bands">
          <Band share={step.band} style="spa-flow-rows" />
        </span>
        <span class="spa-flow-count">{step.count}</span>
        <span style={indent}>
          <span class="spa-flow-code" title={step.detail}>
            <span class="spa-note">{step.number}</span> <strong>{step.name}</strong>{" "}
            {step.flagged && <Icon name="warning" />} <span class="spa-note">{step.where}</span>{" "}
            <code>{step.source || step.detail}</code>
          </span>
          {step.facts && <span class="spa-note">{step.facts}</span>}
        </span>
      </Opening>
    </>
  );
}

function Band({ share, style }: { share: number; style: string }) {
  return share > 0 ? <span class={style} style={{ width: `${100 * share}%` }} /> : null;
}

interface OpeningProps {
  table: Table | null;
  style: string;
  isOpen?: boolean;
  children: ComponentChildren;
}

/** A line that opens on its rows, if it has any. Only a click makes the kernel fetch them. */
function Opening({ table, style, isOpen = false, children }: OpeningProps) {
  const kernel = useContext(KernelContext);
  const [open, setOpen] = useState(isOpen);
  const [isAsked, setAsked] = useState(!isOpen);
  // The whole flow comes again when any part changes, which must not drop the pages at hand.
  const first = useMemo(() => table, [table?.source, table?.total]);
  const source = (kernel && first?.source) || undefined;
  if (!first || !(source || first.rows.length)) return <div class={style}>{children}</div>;
  return (
    <details class="spa-inset" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary class={style}>{children}</summary>
      {open && (
        <DataGrid
          label="Rows of the flow"
          table={first}
          source={isAsked ? source : undefined}
          isSample
        />
      )}
      {open && source && !isAsked && (
        <div class="spa-bar">
          <Button title="This runs the query again, with its UDFs" onClick={() => setAsked(true)}>
            Fetch the whole rows
          </Button>
        </div>
      )}
    </details>
  );
}
