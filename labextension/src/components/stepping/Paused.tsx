import { linesAt, localsAt, type Stop } from "../../replay";
import type { SourceLine, ValueNode } from "../../view";
import { ErrorMessage } from "../ErrorMessage";
import { Remark } from "../Remark";
import { Section } from "../Section";
import { Source } from "../Source";
import { Stack } from "../Stack";
import { ValueTree } from "../ValueTree";
import { RowAtStep } from "./RowAtStep";

interface Props {
  stop: Stop;
  listing: SourceLine[];
  scope: ValueNode[];
  onChooseFrame: (depth: number) => void;
}

/** One stop. What comes and goes between steps is below the source, which then stays still. */
export function Paused({ stop, listing, scope, onChooseFrame }: Props) {
  const place = stop.stack[stop.depth];
  const values = localsAt(stop, scope);
  const remarks = (
    <>
      {stop.error && <ErrorMessage {...stop.error} />}
      {stop.note && (
        <Remark icon="hint" label="About this stop">
          {stop.note}
        </Remark>
      )}
    </>
  );
  if (stop.dataframe) return <RowAtStep step={stop.dataframe}>{remarks}</RowAtStep>;
  return (
    <>
      {place && (
        <div class="spa-frames">
          <Stack stack={stop.stack} depth={stop.depth} onChoose={onChooseFrame} />
          <Source
            key={`${place.file}:${listing[0]?.number}`}
            place={place}
            lines={linesAt(stop, listing)}
          />
        </div>
      )}
      {stop.omittedFrames > 0 && (
        <div class="spa-empty">Frames left out of this deep stack: {stop.omittedFrames}</div>
      )}
      {remarks}
      {stop.returned && (
        <div class="spa-returned">
          <span class="spa-note">Returned</span>
          <ValueTree label="Returned" values={[stop.returned]} />
        </div>
      )}
      {values.length > 0 && (
        <Section title={place ? "Locals" : "Given"} note={place?.function}>
          <ValueTree label="Replayed locals" values={values} marked={stop.changed} mark="changed" />
        </Section>
      )}
    </>
  );
}
