import type { LinkedError } from "../view";
import { ErrorMessage } from "./ErrorMessage";
import { Frames } from "./Frames";
import { Section } from "./Section";

const TITLES = { "raised from it": "Raised from it", "was being handled": "While handling" };

export function ChainedError({ error }: { error: LinkedError }) {
  const own = error.stack.map((frame) => frame.library).lastIndexOf(false);
  return (
    <Section title={TITLES[error.relation]} note={error.errorType} folded>
      <div class="spa-chained">
        <ErrorMessage errorType={error.errorType} message={error.message} />
        <Frames stack={error.stack} locals={error.locals} focus={own < 0 ? null : own} />
      </div>
    </Section>
  );
}
