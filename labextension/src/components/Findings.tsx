import type { Finding } from "../view";
import { Icon } from "./Icon";
import { Section } from "./Section";
import { ValueTree } from "./ValueTree";

export function Findings({ findings }: { findings: Finding[] }) {
  if (findings.length === 0) return null;
  return (
    <Section title="Findings" note="trouble that failed no action">
      {findings.map(({ message, where, records }) => (
        <div key={message + where}>
          <div class="spa-remark">
            <Icon name="warning" />
            <span>
              {message} <span class="spa-note">{where}</span>
            </span>
          </div>
          {records.length > 0 && <ValueTree label="Records of the finding" values={records} />}
        </div>
      ))}
    </Section>
  );
}
