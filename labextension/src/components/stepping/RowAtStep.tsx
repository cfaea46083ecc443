import type { ComponentChildren } from "preact";
import type { DataFrameStep, ExpressionPart } from "../../replay";
import { Section } from "../Section";
import { Source } from "../Source";
import { ValueTree } from "../ValueTree";

interface Props {
  step: DataFrameStep;
  /** The error and the note, which go beneath the user's line. */
  children: ComponentChildren;
}

/** A row at one step of a DataFrame: the line that made the step, its expressions, the columns. */
export function RowAtStep({ step, children }: Props) {
  const { place } = step;
  return (
    <>
      {place && (
        <div class="spa-frames spa-step-source">
          {/* As a library's, since a breakpoint on the driver's line would never be hit. */}
          <Source key={place.file} place={{ ...place, library: true }} lines={step.lines} />
        </div>
      )}
      {children}
      {step.parts.length > 0 && (
        <Section title="Expression" note="each part's value for this row">
          <ul class="spa-tree spa-parts" aria-label="Parts of the expression">
            {step.parts.map((part, position) => (
              <Part key={position} part={part} />
            ))}
          </ul>
          {step.omittedParts > 0 && <div class="spa-empty">… {step.omittedParts} more parts</div>}
        </Section>
      )}
      <Section title={step.title} note="as it enters this step">
        <ValueTree label="Columns" values={step.columns} marked={step.changed} mark="changed" />
        {step.omittedColumns > 0 && (
          <div class="spa-empty">… {step.omittedColumns} more columns</div>
        )}
      </Section>
      {step.company && (
        <Section title={step.company} note={step.othersCount}>
          <ValueTree label={step.company} values={step.others} />
        </Section>
      )}
    </>
  );
}

function Part({ part }: { part: ExpressionPart }) {
  const state = part.skipped ? "skipped" : part.isCause ? "cause" : part.raises ? "fails" : "value";
  const outcome = {
    skipped: "not evaluated",
    cause: `raises ${part.raises}`,
    fails: "fails",
    value: part.value,
  }[state];
  return (
    <li class="spa-value" data-state={state}>
      <span class="spa-branches" style={{ width: `${part.depth * 16}px` }} />
      <code class="spa-cut" title={part.expression}>
        {part.expression}
      </code>
      {outcome !== null && <code class="spa-note">→</code>}
      <code class="spa-cut spa-outcome">{outcome}</code>
      <span class="spa-note spa-value-type">{part.type}</span>
    </li>
  );
}
