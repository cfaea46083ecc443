import { Remark } from "../components/Remark";
import { Section } from "../components/Section";
import { DataGrid } from "../grid/DataGrid";
import type { AlignmentReport } from "./report";

export function Alignment({ alignment }: { alignment: AlignmentReport }) {
  const { headline, scope, stages } = alignment;
  return (
    <>
      <div class="spa-report-headline">
        <strong>{headline}</strong> <span class="spa-note">{scope}</span>
      </div>
      {stages.map(({ name, size, verdict, shares }) => (
        <div key={name} class="spa-funnel-stage">
          <strong>{name}</strong>
          <span class="spa-funnel-bar">
            {shares.map(([kind, percent]) => (
              <span
                key={kind}
                title={kind}
                data-difference={kind}
                style={{ width: `${percent}%` }}
              />
            ))}
          </span>
          <span>{size}</span>
          <span class="spa-note">{verdict}</span>
        </div>
      ))}
      {stages.map(
        ({ name, reference, isFirst, remarks, differences }) =>
          reference !== null && (
            <Section
              key={name}
              title="Stage"
              note={`${name}, against ${reference}`}
              folded={!isFirst}
            >
              {remarks.map((remark) => (
                <Remark key={remark} icon="hint" label="About this stage">
                  {remark}
                </Remark>
              ))}
              {differences.map(({ kind, sentence, source, table }) => (
                <div key={kind} class="spa-inset">
                  <div class="spa-report-headline">
                    <span class="spa-funnel-key" data-difference={kind} />
                    {sentence}
                  </div>
                  <DataGrid label={`${name}, ${kind}`} table={table} source={source} />
                </div>
              ))}
            </Section>
          ),
      )}
    </>
  );
}
