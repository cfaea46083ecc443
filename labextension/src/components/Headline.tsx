import type { ComponentChildren } from "preact";
import type { MemberView, RunView } from "../view";
import { Icon } from "./Icon";

const ICONS = { failure: "error", hit: "point", success: "done", plain: "hint" } as const;
const WHILE_RUNNING = {
  failure: "Spark is still running, and a retry may cure this.",
  hit: "Spark is still running.",
  success: "The cell is going on.",
  plain: "",
};

interface Props {
  run: RunView;
  member: MemberView | null;
  resuming: boolean;
  children?: ComponentChildren;
}

export function Headline({ run, member, resuming, children }: Props) {
  const chosen = run.headlineOf && member?.id !== run.headlineOf && member?.headline;
  const { subject, middle, record, tone } = chosen || run.headline;
  const running = run.status === "running";
  return (
    <div class="spa-headline" data-tone={tone}>
      {running ? <Icon name="busy" /> : subject && <Icon name={ICONS[tone]} />}
      <div role="status">
        {subject && <strong>{subject}</strong>}
        {middle}
        {record && <code>{record}</code>}
        {subject && running && (
          <div class="spa-note">{resuming ? "Resuming…" : WHILE_RUNNING[tone]}</div>
        )}
      </div>
      {children}
    </div>
  );
}
