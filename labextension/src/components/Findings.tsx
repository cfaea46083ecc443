import type { Finding } from "../view";
import { Icon } from "./Icon";
import { Section } from "./Section";

export function Findings({ findings }: { findings: Finding[] }) {
  if (findings.length === 0) return null;
  return (
    <Section title="Findings" note="trouble that failed no action">
      {findings.map(({ message, where }) => (
        <div key={message + where} class="spa-remark">
          <Icon name="warning" />
          <span>
            {message} <span class="spa-note">{where}</span>
          </span>
        </div>
      ))}
    </Section>
  );
}
