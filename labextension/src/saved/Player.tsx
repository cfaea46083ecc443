import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "../components/Button";
import { Remark } from "../components/Remark";
import { Section } from "../components/Section";
import { Log } from "../components/stepping/Console";
import { Paused } from "../components/stepping/Paused";
import { Produced } from "../components/stepping/Produced";
import { Cells } from "../components/stepping/RecordGrid";
import { usePanelKeys } from "../keyboard";
import type { Stop } from "../replay";
import type { Recording } from "./format";

/** A recorded stop in the form that the live panel gets. `chosen` is a frame's depth. */
function stopAt(recording: Recording, position: number, chosen: number | null) {
  const [at, frames] = recording.stops[position] ?? [0, []];
  const moment = recording.moments[at];
  if (!moment) return null;
  const depth = Math.min(chosen ?? frames.length, frames.length - 1);
  const [placeAt, locals, changed] = frames[depth] ?? [-1, [], []];
  const place = recording.places[placeAt];
  const values = (numbers: number[]) => numbers.flatMap((number) => recording.values[number] ?? []);
  const scope = moment.given ? [moment.given] : values(locals);
  const stop: Stop = {
    ...moment,
    returned: moment.returned ?? null,
    error: moment.error ?? null,
    note: moment.note ?? null,
    dataframe: moment.dataframe ?? null,
    canGoBack: position > 0,
    stack: frames.flatMap(([number]) => recording.places[number] ?? []),
    depth,
    lines: place?.lines ?? [],
    names: scope.map(({ name }) => name),
    overlaid: [],
    changed: values(changed).map(({ name }) => name),
  };
  return { stop, scope, listing: recording.listings[place?.listing ?? -1] ?? [] };
}

export function Player({ recording, onClose }: { recording: Recording; onClose: () => void }) {
  const bar = useRef<HTMLDivElement>(null);
  const [wanted, setPosition] = useState(recording.start);
  const [depth, setDepth] = useState<number | null>(null);
  const last = recording.stops.length - 1;
  const position = Math.min(wanted, last);
  const go = (to: (from: number) => number) => {
    setPosition((from) => Math.max(0, Math.min(to(from), last)));
    setDepth(null);
  };
  const back = () => go((from) => from - 1);
  const forward = () => go((from) => from + 1);
  const restart = () => go(() => recording.start);
  useLayoutEffect(() => {
    const forward = bar.current?.querySelector<HTMLElement>("[aria-keyshortcuts=N]");
    if (!document.activeElement?.matches("select")) forward?.focus({ preventScroll: true });
  }, []);
  usePanelKeys(bar, (name) => {
    const act = { B: back, N: forward, S: forward, "Shift+R": restart, Q: onClose }[name];
    act?.();
    return act !== undefined;
  });
  const shown = stopAt(recording, position, depth);
  if (!shown) return null;
  const { stop } = shown;
  const passed = recording.stops.slice(0, position + 1);
  const printed = passed.map(([at]) => recording.moments[at]?.printed).join("");
  return (
    <div class="spa-stepping" role="group" aria-label="Replay" data-paused={!stop.error}>
      <div ref={bar} class="spa-bar spa-toolbar" role="group" aria-label="Steps">
        <Button icon="back" title="Step back" keys="B" disabled={position === 0} onClick={back}>
          Back
        </Button>
        <Button
          icon="over"
          title="Step forward"
          keys="N"
          disabled={position === last}
          onClick={forward}
        >
          Forward
        </Button>
        <Button
          icon="restart"
          title="Go to where the replay opened"
          keys="Shift+R"
          onClick={restart}
        >
          Restart
        </Button>
        <input
          type="range"
          class="spa-grow"
          aria-label="Step"
          max={last}
          value={position}
          onInput={({ currentTarget: { valueAsNumber } }) => go(() => valueAsNumber)}
        />
        <span class="spa-note spa-step-count">
          {position + 1} of {last + 1}
        </span>
        <Button icon="close" title="Close the replay" keys="Q" onClick={onClose} />
      </div>
      <div class="spa-bar spa-standing">
        <span class="spa-tally" aria-live="polite">
          {stop.sentence}
        </span>
      </div>
      {recording.divergence && (
        <Remark icon="warning" label="The replay differs">
          {recording.divergence}
        </Remark>
      )}
      <Paused {...shown} onChooseFrame={setDepth} />
      <Produced result={recording.result} printed={printed} />
      {recording.entries.length > 0 && (
        <Section title="Console" note="what was evaluated during the replay">
          <Log entries={recording.entries} />
        </Section>
      )}
      {recording.grid && (
        <Section title="Grid" note="what each transformation made of each record" folded>
          <Cells grid={recording.grid} stop={stop} />
        </Section>
      )}
    </div>
  );
}
