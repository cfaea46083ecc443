import { useContext, useState } from "preact/hooks";
import type { Work } from "../../fix";
import { KernelContext } from "../../host";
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
  if (!kernel) return null;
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
    <div class="spa-bar">
      <Icon name="hint" />
      <span class="spa-grow">
        Your edit of <code>{edit.function}</code> lives in this kernel only. To keep it, paste it
        into {edit.home}.
      </span>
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
  );
}
