import { useState } from "preact/hooks";
import { Button } from "../components/Button";
import type { Recording } from "./format";
import { Player } from "./Player";

interface Props {
  recordings: Recording[];
  /** What was left out of the saved view. */
  remark: string | null;
}

/** Says that the panel is read-only, and offers the replays that its author ran. */
export function Recordings({ recordings, remark }: Props) {
  const [chosen, choose] = useState(recordings.length - 1);
  const [open, setOpen] = useState(false);
  const recording = recordings[chosen] ?? recordings.at(-1);
  return (
    <>
      <div class="spa-bar spa-saved-bar">
        <span class="spa-tag">Saved run</span>
        <span class="spa-note spa-grow">Read-only; no code runs. {remark}</span>
        {recordings.length > 1 && (
          <select
            class="spa-field"
            aria-label="Recorded replay"
            value={chosen}
            onChange={(event) => choose(event.currentTarget.selectedIndex)}
          >
            {recordings.map(({ title }, number) => (
              <option key={number} value={number}>
                {number + 1}. {title}
              </option>
            ))}
          </select>
        )}
        {recordings.length === 1 && <span class="spa-note">{recording?.title}</span>}
        {recording && !open && (
          <Button
            icon="play"
            title="Step through the recorded replay"
            onClick={() => setOpen(true)}
          >
            Step through
          </Button>
        )}
      </div>
      {recording && open && (
        <Player key={chosen} recording={recording} onClose={() => setOpen(false)} />
      )}
    </>
  );
}
