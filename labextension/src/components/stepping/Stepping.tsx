import { useContext } from "preact/hooks";
import { KernelContext } from "../../host";
import type { Replay, ReplayParts } from "../../replay";
import { ActivityBar } from "../ActivityBar";
import { Remark } from "../Remark";
import { Steady } from "../Steady";
import { Console } from "./Console";
import { Paused } from "./Paused";
import { Produced } from "./Produced";
import { RecordGrid } from "./RecordGrid";
import { Toolbar } from "./Toolbar";

const LOADING = { text: "Loading the code and the records…", busy: true, failed: false };

/** An open replay: its controls, where it stands, and what it has produced. */
export function Stepping({ replay, parts }: { replay: Replay; parts: ReplayParts }) {
  const kernel = useContext(KernelContext);
  const { stop } = parts;
  if (!stop) {
    const cancel = () => kernel?.send("close_stepper", {});
    return <ActivityBar activity={replay.activity ?? LOADING} onStop={cancel} />;
  }
  const busy = replay.activity?.busy ?? false;
  return (
    <div class="spa-stepping" role="group" aria-label="Replay" data-paused={!stop.error}>
      <Steady on={[stop.canGoBack, stop.kind === "end", stop.dataframe, busy]}>
        <Toolbar stop={stop} busy={busy} />
      </Steady>
      <div class="spa-bar spa-standing">
        <span class="spa-tally" aria-live="polite">
          {stop.sentence}
        </span>
        <span class="spa-note">
          {stop.dataframe
            ? "Spark computes each step on this row alone."
            : `Running ${replay.currentCode ? "your current code" : "your code"} in this kernel; side effects repeat.`}
        </span>
      </div>
      <ActivityBar activity={replay.activity} />
      {replay.divergence && (
        <Remark icon="warning" label="The replay differs">
          {replay.divergence}
        </Remark>
      )}
      <Paused
        stop={stop}
        listing={parts.listing ?? []}
        scope={parts.scope ?? []}
        onChooseFrame={(depth) => kernel?.send("select_frame", { depth })}
      />
      <Produced result={replay.result} printed={parts.printed} />
      <Steady on={[parts.entries, stop.depth, stop.stack[stop.depth]?.function, !stop.dataframe]}>
        <Console entries={parts.entries ?? []} stop={stop} />
      </Steady>
      <Steady on={[parts.grid, replay.gridIsStale, stop.index, stop.step, busy]}>
        {!stop.dataframe && (
          <RecordGrid grid={parts.grid} stale={replay.gridIsStale} stop={stop} busy={busy} />
        )}
      </Steady>
    </div>
  );
}
