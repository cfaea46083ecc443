import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { moveFocus } from "../keyboard";
import { centre } from "../scrolling";

interface Props<Key> {
  label: string;
  class: string;
  options: { key: Key; content: ComponentChildren; title?: string; dim?: boolean }[];
  chosen: Key;
  onChoose: (key: Key) => void;
}

/** A list with one tab stop, whose choice follows the arrow keys. */
export function ListBox<Key extends string | number>(props: Props<Key>) {
  const { options, chosen, onChoose } = props;
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => centre(box.current, "[aria-selected=true]"), []);
  const onKeyDown = (event: KeyboardEvent) => {
    const option = options[moveFocus(event) ?? -1];
    if (option) onChoose(option.key);
  };
  return (
    <div
      ref={box}
      class={props.class}
      role="listbox"
      aria-label={props.label}
      onKeyDown={onKeyDown}
    >
      {options.map(({ key, content, title, dim }) => (
        // biome-ignore lint/a11y/useKeyWithClickEvents: the list handles its options' keys
        <div
          key={key}
          class={dim ? "spa-option spa-dim" : "spa-option"}
          role="option"
          title={title}
          aria-selected={key === chosen}
          tabIndex={key === chosen ? 0 : -1}
          data-item
          onClick={() => onChoose(key)}
        >
          {content}
        </div>
      ))}
    </div>
  );
}
