import type { RunView } from "../view";
import { Icon } from "./Icon";

export function Headline({ run }: { run: RunView }) {
  const { errorType, sentence, record } = run.headline;
  const running = run.status === "running";
  return (
    <div class="spa-headline" data-failure={errorType !== ""}>
      {running ? <Icon name="busy" /> : errorType && <Icon name="error" />}
      <div role="status">
        {errorType && <strong>{errorType}</strong>}
        {sentence}
        {record && <code>{record}</code>}
        {errorType && running && (
          <div class="spa-note">Spark is still running, and a retry may cure this.</div>
        )}
      </div>
    </div>
  );
}
