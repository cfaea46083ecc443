import { tableOf } from "../grid/cells";
import { DataGrid } from "../grid/DataGrid";
import type { Finding } from "../view";
import { FlowButton } from "./Flow";
import { Icon } from "./Icon";
import { Section } from "./Section";

export function Findings({ findings }: { findings: Finding[] }) {
  if (findings.length === 0) return null;
  return (
    <Section title="Findings" note="trouble that failed no action">
      {findings.map(({ message, where, records, isOfFlow }, number) => (
        <div key={message + where}>
          <div class="spa-remark">
            <Icon name="warning" />
            <span>
              {message} <span class="spa-note">{where}</span>
            </span>
            {isOfFlow && <FlowButton finding={number}>Look closer</FlowButton>}
          </div>
          {records.length > 0 && (
            <DataGrid label="Records of the finding" table={tableOf(records)} />
          )}
        </div>
      ))}
    </Section>
  );
}
