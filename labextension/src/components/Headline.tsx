import type { ComponentChildren } from "preact";
import type { RunView } from "../view";
import { Icon } from "./Icon";

export function Headline({ run, children }: { run: RunView; children?: ComponentChildren }) {
  const { subject, middle, record, tone } = run.headline;
  const running = run.status === "running";
  return (
    <div class="spa-headline" data-tone={tone}>
      {running ? (
        <Icon name="busy" />
      ) : (
        subject && <Icon name={tone === "hit" ? "point" : "error"} />
      )}
      <div role="status">
        {subject && <strong>{subject}</strong>}
        {middle}
        {record && <code>{record}</code>}
        {subject && running && (
          <div class="spa-note">
            Spark is still running{tone === "failure" && ", and a retry may cure this"}.
          </div>
        )}
      </div>
      {children}
    </div>
  );
}
