import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Editor } from "../../editor/editor";
import { loadEditor } from "../../editor/loading";
import { type EditTarget, KernelContext } from "../../host";
import { ActivityBar } from "../ActivityBar";
import { Button } from "../Button";

const OPENING = { text: "Opening the editor…", busy: true, failed: false };
const APPLYING = { text: "Applying…", busy: true, failed: false };

interface Props {
  target: EditTarget;
  onDone: () => void;
}

export function CodeEditor({ target, onDone }: Props) {
  const kernel = useContext(KernelContext);
  const box = useRef<HTMLDivElement>(null);
  const parent = useRef<HTMLDivElement>(null);
  const [open, setOpen] = useState<{ editor: Editor; place: number } | null>(null);
  const [activity, setActivity] = useState<typeof OPENING | null>(OPENING);
  const refused = ({ message }: Error) => setActivity({ text: message, busy: false, failed: true });

  const apply = useRef(() => {});
  apply.current = () => {
    if (!kernel || !open || activity?.busy) return;
    setActivity(APPLYING);
    kernel.ask("edit", { place: open.place, source: open.editor.text() }).then(onDone, refused);
  };

  useLayoutEffect(() => {
    if (!kernel) return;
    let editor: Editor | undefined;
    const { group, depth } = target;
    Promise.all([loadEditor(kernel.ask), kernel.ask("open_editor", { group, depth })])
      .then(([{ createEditor }, { source, place }]) => {
        if (!parent.current) return;
        editor = createEditor({
          parent: parent.current,
          source,
          label: `Source of ${target.function}`,
          onApply: () => apply.current(),
          onLeave: () => box.current?.querySelector("button")?.focus(),
        });
        setOpen({ editor, place });
        setActivity(null);
      })
      .catch(refused);
    return () => editor?.destroy();
  }, []);

  useLayoutEffect(() => {
    // Opening can take seconds, in which the user may have gone on to type elsewhere.
    if (!box.current?.closest(".spa-panel")?.contains(document.activeElement)) return;
    open?.editor.focus();
    box.current.scrollIntoView({ block: "nearest" });
  }, [open, target]);

  return (
    <div ref={box} class="spa-editing" role="group" aria-label={`Editor of ${target.function}`}>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: it only keeps the editor's keys in */}
      <div
        ref={parent}
        class="spa-editor"
        data-lm-suppress-shortcuts
        onKeyDown={(event) => event.stopPropagation()}
      />
      <ActivityBar activity={activity} />
      <div class="spa-bar">
        <Button
          primary
          title="Use this code from the resume on"
          keys="Shift+Enter"
          disabled={!open || activity?.busy}
          onClick={() => apply.current()}
        >
          Apply
        </Button>
        <Button onClick={onDone}>Cancel</Button>
        <span class="spa-note spa-grow">
          Changes <code>{target.function}</code> in this kernel only. Esc leaves the editor.
        </span>
      </div>
    </div>
  );
}
