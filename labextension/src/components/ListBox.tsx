import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { itemsOf, moveFocus } from "../keyboard";
import { centre } from "../scrolling";

interface Props<Key> {
  label: string;
  class: string;
  options: { key: Key; content: ComponentChildren; title?: string; dim?: boolean }[];
  chosen: Key | null;
  onChoose: (key: Key) => void;
}

/** A list with one tab stop, whose choice follows the arrow keys. */
export function ListBox<Key extends string | number>(props: Props<Key>) {
  const { options, chosen, onChoose } = props;
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => centre(box.current, "[aria-selected=true]"), []);
  const onKeyDown = (event: KeyboardEvent) => {
    const pressed = ["Enter", " "].includes(event.key);
    if (pressed) event.preventDefault();
    const at = pressed ? itemsOf(event).indexOf(event.target as HTMLElement) : moveFocus(event);
    const option = options[at ?? -1];
    if (option) onChoose(option.key);
  };
  const tabStop = options.find(({ key }) => key === chosen) ?? options[0];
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
          tabIndex={key === tabStop?.key ? 0 : -1}
          data-item
          onClick={() => onChoose(key)}
        >
          {content}
        </div>
      ))}
    </div>
  );
}
