import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { KernelContext } from "../../host";
import { usePanelKeys } from "../../keyboard";
import type { Stop } from "../../replay";
import { Button } from "../Button";
import type { IconName } from "../Icon";

// S, N, R and Q are pdb's. Browsers and JupyterLab have taken the function keys.
const MOVES = [
  ["step_back", "B", "back", "Back", "Step back"],
  ["step_over", "N", "over", "Over", "Step over"],
  ["step_into", "S", "into", "Into", "Step into"],
  ["step_out", "R", "out", "Out", "Step out"],
  ["next_record", "J", "record", "Next record", "Go to this transformation's next record"],
  ["next_transformation", "T", "transformation", "Next transformation", "Go to the next one"],
  ["to_action_result", "A", "result", "To action result", "Run the whole window to its action"],
  ["restart", "Shift+R", "restart", "Restart", "Start again, with your current code"],
] as const satisfies [string, string, IconName, string, string][];

type Move = (typeof MOVES)[number][0];

const DATAFRAME_MOVES = [
  ["step_back", "B", "back", "Back", "Go to the step before"],
  ["next_transformation", "N", "over", "Next", "Go to the step after"],
  ["step_into", "S", "into", "Into", "Enter this step's Python UDF"],
  ["next_record", "J", "record", "Next row", "Turn to the next of the rows at this step"],
  ["restart", "Shift+R", "restart", "Restart", "Go to the step where the replay opened"],
] as const satisfies [Move, string, IconName, string, string][];

export function Toolbar({ stop, busy }: { stop: Stop; busy: boolean }) {
  const kernel = useContext(KernelContext);
  const bar = useRef<HTMLDivElement>(null);
  const [libraries, setLibraries] = useState(false);
  useLayoutEffect(() => {
    // Loading can take seconds, in which the user may have gone on to type elsewhere.
    const active = document.activeElement;
    if (active !== document.body && active !== bar.current?.closest(".spa-panel")) return;
    bar.current
      ?.querySelector<HTMLElement>("[aria-keyshortcuts=N]")
      ?.focus({ preventScroll: true });
  }, []);

  const step = stop.dataframe;
  const moves: readonly (readonly [Move, string, IconName, string, string])[] = step
    ? DATAFRAME_MOVES
    : MOVES;
  const possible = (move: Move) => {
    if (step) {
      const offered: Partial<Record<Move, boolean>> = {
        step_back: step.hasEarlier,
        next_transformation: step.hasLater,
        step_into: step.hasUdf,
        next_record: step.hasSeveral,
      };
      return offered[move] ?? true;
    }
    if (move === "step_back") return stop.canGoBack;
    return stop.kind !== "end" || move === "restart" || move === "to_action_result";
  };
  const make = (move: Move) => {
    if (move === "step_into") kernel?.send(move, { libraries });
    else kernel?.send(move, {});
  };
  const close = () => kernel?.send("close_stepper", {});

  usePanelKeys(bar, (name, held) => {
    // Steps queue, so a key held during a slow one would pile them up.
    if (held && busy) return false;
    const [move] = moves.find(([, key]) => key === name) ?? [];
    if (move) make(move);
    else if (name === "L") setLibraries(!libraries);
    else if (name === "Q") close();
    else return false;
    return true;
  });

  return (
    <div ref={bar} class="spa-bar spa-toolbar" role="group" aria-label="Steps">
      {moves.map(([move, key, icon, label, title]) => (
        <Button
          key={key}
          icon={icon}
          title={title}
          keys={key}
          disabled={!possible(move)}
          onClick={() => make(move)}
        >
          {label}
        </Button>
      ))}
      <span class="spa-toolbar-end">
        <label hidden={step !== null} title="Let Into enter library and Spark functions (L)">
          <input
            type="checkbox"
            aria-keyshortcuts="L"
            checked={libraries}
            onChange={() => setLibraries(!libraries)}
          />
          Libraries
        </label>
        <Button icon="close" title="Close the replay" keys="Q" onClick={close} />
      </span>
    </div>
  );
}
