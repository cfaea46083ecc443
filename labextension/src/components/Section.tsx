import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "./Icon";

interface Props {
  title: string;
  note?: string;
  /** Controls at the right of the title. */
  tools?: ComponentChildren;
  folded?: boolean;
  children: ComponentChildren;
}

/** A titled part of the panel that folds away. */
export function Section({ title, note, tools, folded = false, children }: Props) {
  const [open, setOpen] = useState(!folded);
  return (
    <div class="spa-section" role="group" aria-label={title}>
      <div class="spa-section-bar">
        <button type="button" aria-expanded={open} onClick={() => setOpen(!open)}>
          <Icon name="right" />
          <span class="spa-title">{title}</span>
          {note && <span class="spa-note spa-cut">{note}</span>}
        </button>
        {tools}
      </div>
      {open && children}
    </div>
  );
}
