import type { LossBar } from "../view";

const INEXACT = "Spark may call a UDF twice for a row, or not at all, so these are counts of calls";

export function LossBars({ bars, unlisted }: { bars: LossBar[]; unlisted: number }) {
  return (
    <div class="spa-losses">
      {bars.map((bar, position) => (
        <Bar key={position} bar={bar} />
      ))}
      {unlisted > 0 && (
        <span class="spa-note spa-unlisted">
          Other actions that ignored records: {unlisted.toLocaleString("en")}. Display{" "}
          <code>spa.last_run().ignored</code> to see them all.
        </span>
      )}
    </div>
  );
}

function Bar({ bar }: { bar: LossBar }) {
  return (
    <div class="spa-loss" data-over={bar.over}>
      <span>
        <code>{bar.action}</code> <span class="spa-note">{bar.where}</span>
      </span>
      <div
        class="spa-track"
        role="meter"
        aria-label={`Ignored by ${bar.action}`}
        aria-valuemax={1}
        aria-valuenow={bar.filled}
        aria-valuetext={`${bar.figures}, ${bar.verdict}`}
      >
        <div class="spa-lost" style={{ width: `${100 * bar.filled}%` }} />
        {bar.limit !== null && (
          <div class="spa-limit" title="The limit" style={{ left: `${100 * bar.limit}%` }} />
        )}
      </div>
      <span>
        {bar.figures}, <span class="spa-verdict">{bar.verdict}</span>{" "}
        {bar.calls > 1 && (
          <span class="spa-tag">worst of {bar.calls.toLocaleString("en")} calls</span>
        )}{" "}
        {!bar.exact && (
          <span class="spa-tag" title={INEXACT}>
            inexact
          </span>
        )}
      </span>
    </div>
  );
}
