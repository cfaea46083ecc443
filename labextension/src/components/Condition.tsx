import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "./Button";

interface Props {
  line: number;
  when: string;
  /** Whether the user asked for the field, rather than being offered it. */
  focus: boolean;
  onApply: (when: string | null) => void;
  onDone: () => void;
}

export function Condition({ line, when, focus, onApply, onDone }: Props) {
  const field = useRef<HTMLInputElement>(null);
  const [typed, setTyped] = useState(when);
  const [applied, setApplied] = useState<string | null>(null);
  useLayoutEffect(() => {
    if (focus) field.current?.focus();
  }, [focus]);
  // It stays open until the kernel has taken the condition, so that a refused one can be mended.
  useLayoutEffect(() => {
    if (applied === when) onDone();
  });
  const apply = () => {
    setApplied(typed.trim());
    onApply(typed.trim() || null);
  };
  return (
    <div class="spa-bar spa-condition">
      <label>
        Break at line {line} when
        <input
          ref={field}
          class="spa-field"
          placeholder="always"
          spellcheck={false}
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
          onKeyDown={(event) => {
            if (event.key === "Enter") apply();
            else if (event.key === "Escape") onDone();
            else return;
            // The focus goes back to the gutter, where Enter would remove the breakpoint.
            event.preventDefault();
          }}
        />
      </label>
      <Button onClick={apply}>Apply</Button>
      <Button icon="close" title="Hide the condition" onClick={onDone} />
      <span class="spa-note">Takes effect when the cell is run again.</span>
    </div>
  );
}
