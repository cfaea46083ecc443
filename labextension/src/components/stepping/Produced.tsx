import type { Replay } from "../../replay";
import { Section } from "../Section";
import { ValueTree } from "../ValueTree";
import { Printed } from "./Printed";

/** What a replay has given and printed. */
export function Produced({
  result,
  printed,
}: {
  result: Replay["result"];
  printed: string | null;
}) {
  return (
    <>
      {result && (
        <Section title="Action result" note={result.scope}>
          <ValueTree label="Action result" values={[result.value]} />
          {result.printed && <Printed text={result.printed} />}
        </Section>
      )}
      {printed && (
        <Section title="Output" note="printed so far">
          <Printed text={printed} />
        </Section>
      )}
    </>
  );
}
