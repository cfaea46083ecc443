import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { useAsking } from "../../asking";
import { hasExtension, notebookOf } from "../../extension";
import { KernelContext } from "../../host";
import { ActivityBar } from "../ActivityBar";
import { Button } from "../Button";

/** A pytest function for one checkpoint. It is asked for, so it is in no widget's state. */
export function RegressionTest(props: { checkpoint: string; onClose: () => void }) {
  const { checkpoint, onClose } = props;
  const kernel = useContext(KernelContext);
  const field = useRef<HTMLTextAreaElement>(null);
  const [{ source, verdict }, setTest] = useState({ source: "", verdict: "" });
  const { activity, follow } = useAsking();
  useEffect(() => {
    follow("Writing the test, and trying it…", async () => {
      if (kernel) setTest(await kernel.ask("regression_test", { checkpoint }));
      return null;
    });
  }, []);
  const copy = () =>
    follow("Copying…", async () => {
      field.current?.select();
      // A page served over plain HTTP has no clipboard.
      if (!navigator.clipboard) return "The test is selected: press Ctrl+C.";
      await navigator.clipboard.writeText(source);
      return "Copied.";
    });
  return (
    <div class="spa-sharing" role="group" aria-label="Test">
      <div class="spa-bar">
        <span class="spa-note spa-grow">A pytest function for this record. {verdict}</span>
        <Button icon="copy" disabled={!source} onClick={copy}>
          Copy
        </Button>
        {hasExtension() && (
          <Button disabled={!source} onClick={() => notebookOf(field.current)?.insert(source)}>
            Add as a cell
          </Button>
        )}
        <Button icon="close" title="Close the test" onClick={onClose} />
      </div>
      {source && (
        <textarea
          ref={field}
          class="spa-field spa-test"
          aria-label="Source of the test"
          readOnly
          rows={Math.min(20, source.split("\n").length)}
          value={source}
        />
      )}
      <ActivityBar activity={activity} />
    </div>
  );
}
