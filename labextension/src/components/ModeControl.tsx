import { useContext, useLayoutEffect, useState } from "preact/hooks";
import { KernelContext } from "../host";
import { percentage } from "../percentage";
import type { FailureMode } from "../view";

const MODES: Record<FailureMode["mode"], string> = {
  debug: "Debug: stop the job",
  ignore: "Ignore: drop it",
  "ignore-and-debug": "Ignore and debug: drop it, keep a checkpoint",
};

export function ModeControl({ confirmed }: { confirmed: FailureMode }) {
  const kernel = useContext(KernelContext);
  const [mode, setMode] = useState(confirmed.mode);
  const [typed, setTyped] = useState(String(confirmed.threshold));
  useLayoutEffect(() => setMode(confirmed.mode), [confirmed.mode]);
  useLayoutEffect(() => setTyped(String(confirmed.threshold)), [confirmed.threshold]);
  const threshold = percentage(typed);
  return (
    <div class="spa-bar spa-mode">
      <label>
        When a record fails
        <select
          class="spa-field"
          value={mode}
          onChange={(event) => {
            const chosen = event.currentTarget.value as FailureMode["mode"];
            setMode(chosen);
            kernel?.send("set_mode", { mode: chosen, threshold: threshold ?? confirmed.threshold });
          }}
        >
          {Object.entries(MODES).map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      </label>
      {mode !== "debug" && (
        <label>
          up to
          <input
            class="spa-field"
            inputMode="decimal"
            aria-label="Threshold"
            aria-invalid={threshold === null}
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
            onChange={() => threshold !== null && kernel?.send("set_mode", { mode, threshold })}
          />
          % of the records read
        </label>
      )}
      {mode !== "debug" && threshold === null && (
        <span class="spa-bad" role="alert">
          Give a number from 0 to 100.
        </span>
      )}
    </div>
  );
}
