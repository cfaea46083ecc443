import type { Outcome, Work } from "../../fix";
import { Remark } from "../Remark";
import { Section } from "../Section";
import { ValueTree } from "../ValueTree";
import { Diffs } from "./Diffs";
import { Edits } from "./Edits";

/** What goes with the outcome that the headline tells of. */
export function LatestOutcome({ outcome, work }: { outcome: Outcome; work: Work }) {
  return (
    <>
      {work.result && <ValueTree label="The action's value" values={[work.result]} />}
      {outcome.changes.length > 0 && (
        <Section title="Applied" note="what the resume changed">
          <Diffs changes={outcome.changes} />
        </Section>
      )}
      <Edits edits={work.edits} />
    </>
  );
}

export function EarlierOutcomes({ outcomes }: { outcomes: Outcome[] }) {
  if (outcomes.length === 0) return null;
  return (
    <Section title="Earlier resumes" note={String(outcomes.length)} folded>
      {outcomes.map(({ sentence, changes }, position) => (
        <div key={position}>
          <Remark icon="done" label="Outcome">
            {sentence}
          </Remark>
          <Diffs changes={changes} />
        </div>
      ))}
    </Section>
  );
}
