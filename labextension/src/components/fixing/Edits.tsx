import { useContext, useRef, useState } from "preact/hooks";
import { useAsking } from "../../asking";
import { hasExtension, notebookOf } from "../../extension";
import type { Work } from "../../fix";
import { KernelContext } from "../../host";
import { ActivityBar } from "../ActivityBar";
import { Button } from "../Button";
import { Icon } from "../Icon";

/** Reminds the user of each edit that no cell or file holds. */
export function Edits({ edits }: { edits: Work["edits"] }) {
  return (
    <>
      {edits.map((edit, number) => (
        <Edit key={number} edit={edit} number={number} />
      ))}
    </>
  );
}

function Edit({ edit, number }: { edit: Work["edits"][number]; number: number }) {
  const kernel = useContext(KernelContext);
  const [copied, setCopied] = useState(false);
  const [shown, show] = useState<string | null>(null);
  const bar = useRef<HTMLDivElement>(null);
  const { activity, follow } = useAsking();
  if (!kernel) return null;
  const writable = edit.inCell && hasExtension();
  const write = () =>
    follow("Writing…", async () => {
      const notebook = notebookOf(bar.current);
      if (!notebook) throw new Error("This panel is not in a notebook. Copy the code instead.");
      const cells = notebook.cells();
      const { id, source } = await kernel.ask("write_back", { edit: number, cells });
      notebook.replace(id, cells.find((cell) => cell.id === id)?.source ?? "", source);
      return null;
    });
  const written = edit.written && !activity;
  const copy = async () => {
    const { source } = await kernel.ask("edited_source", { edit: number });
    try {
      await navigator.clipboard.writeText(source);
      setCopied(true);
      setTimeout(() => setCopied(false), 2000);
    } catch {
      // A page served over plain HTTP has no clipboard.
      show(source);
    }
  };
  return (
    <>
      <div ref={bar} class="spa-bar">
        <Icon name={written ? "done" : "hint"} />
        <span class="spa-grow">
          Your edit of <code>{edit.function}</code>{" "}
          {written
            ? `was written into ${edit.home}.`
            : `${edit.inKernel ? "lives in this kernel only" : "is in no cell, and no later run uses it"}. To keep it, ${writable ? "write" : "paste"} it into ${edit.home}.`}
        </span>
        {writable && !written && (
          <Button
            icon="edit"
            title="Replace the old code in the cell that holds it"
            onClick={write}
          >
            Write to cell
          </Button>
        )}
        <Button icon={copied ? "done" : "copy"} onClick={copy}>
          {copied ? "Copied" : "Copy code"}
        </Button>
        {shown && (
          <textarea
            ref={(field) => field?.select()}
            class="spa-field spa-to-copy"
            aria-label="Code to copy"
            readOnly
            rows={Math.min(10, shown.split("\n").length)}
            value={shown}
            onBlur={() => show(null)}
          />
        )}
      </div>
      <ActivityBar activity={activity} />
    </>
  );
}
