import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Override } from "../../fix";
import { KernelContext } from "../../host";
import type { MemberView } from "../../view";
import { Button } from "../Button";

/** The records that a resume will skip or replace. */
export function Overrides({ overrides }: { overrides: Override[] }) {
  const kernel = useContext(KernelContext);
  if (overrides.length === 0) return null;
  return (
    <ul class="spa-overrides" aria-label="Skipped and substituted records">
      {overrides.map(({ checkpoint, position, replacement }) => (
        <li key={checkpoint}>
          <span class="spa-grow">
            {replacement === null ? `Will skip ${position}` : `Will replace ${position} with `}
            {replacement !== null && <code class="spa-whole">{replacement}</code>}
          </span>
          {kernel && (
            <Button disabled={kernel.busy} onClick={() => kernel.send("restore", { checkpoint })}>
              Undo
            </Button>
          )}
        </li>
      ))}
    </ul>
  );
}

/** Skip and Substitute, for the record on show. */
export function OverrideControls({ member, skipsRow }: { member: MemberView; skipsRow: boolean }) {
  const kernel = useContext(KernelContext);
  const field = useRef<HTMLInputElement>(null);
  const [typed, setTyped] = useState<string | null>(null);
  const typing = typed !== null;
  useLayoutEffect(() => field.current?.focus(), [typing]);
  const record = member.window.find(({ failing }) => failing);
  if (!kernel || !record || (member.alone && !skipsRow)) return null;
  const checkpoint = member.id;
  const substitute = () => kernel.send("substitute", { checkpoint, literal: typed ?? "" });
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Enter" && !event.isComposing) substitute();
    else if (event.key === "Escape") setTyped(null);
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  if (typing) {
    return (
      <div class="spa-bar spa-substitute">
        <input
          ref={field}
          class="spa-field"
          aria-label={`Replacement for ${member.position}`}
          placeholder="A Python literal, such as 'text' or ('a', 1)"
          autocomplete="off"
          spellcheck={false}
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
        <Button disabled={kernel.busy} onClick={substitute}>
          Use this record
        </Button>
        <Button icon="close" title="Do not substitute" onClick={() => setTyped(null)} />
      </div>
    );
  }
  return (
    <div class="spa-bar">
      <span class="spa-note">For {member.position} alone:</span>
      <Button
        title="Drop this record on resume"
        disabled={kernel.busy}
        onClick={() => kernel.send("skip", { checkpoint })}
      >
        Skip
      </Button>
      {!member.alone && (
        <Button
          title="Use another record in this one's place on resume"
          disabled={kernel.busy}
          onClick={() => setTyped(member.verbatim ? record.value.text : "")}
        >
          Substitute
        </Button>
      )}
    </div>
  );
}
