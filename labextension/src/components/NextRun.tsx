import { useContext } from "preact/hooks";
import { KernelContext } from "../host";
import type { FailureMode, RunView } from "../view";
import { Button } from "./Button";
import { Icon } from "./Icon";
import { ModeControl } from "./ModeControl";
import { Section } from "./Section";

function describe({ mode, threshold }: FailureMode): string {
  return mode === "debug" || threshold >= 100
    ? `${mode} mode`
    : `${mode} mode, up to ${threshold}%`;
}

/** Such as "debug mode, 2 breakpoints"; empty if there is nothing to set. */
export function nextRunSummary({ nextMode, gutter }: RunView): string {
  const points = gutter.length > 0 && `${gutter.length} breakpoint${gutter.length > 1 ? "s" : ""}`;
  return [nextMode && describe(nextMode), points].filter(Boolean).join(", ");
}

/** What the user can set now for later runs: the failure mode, and breakpoints. */
export function NextRun({ run }: { run: RunView }) {
  const kernel = useContext(KernelContext);
  if (!kernel || !nextRunSummary(run)) return null;
  return (
    <Section title="Next run" note="takes effect when a cell is run again">
      {run.nextMode && <ModeControl confirmed={run.nextMode} />}
      {run.gutter.length > 0 && (
        <ul class="spa-breakpoints" aria-label="Breakpoints">
          {run.gutter.map(({ file, line, where, when }) => (
            <li key={`${file}:${line}`}>
              <Icon name="point" />
              <span title={file}>{where}</span>
              {when && <code class="spa-note spa-cut">when {when}</code>}
              <Button
                icon="close"
                title={`Remove the breakpoint at ${where}`}
                onClick={() => kernel.send("clear_breakpoint", { file, line })}
              />
            </li>
          ))}
        </ul>
      )}
    </Section>
  );
}
