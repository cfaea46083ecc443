import type { ComponentChildren } from "preact";
import { Icon, type IconName } from "./Icon";

interface Props {
  onClick: () => void;
  icon?: IconName;
  /** The tooltip, and the name of a button that has no text. */
  title?: string;
  /** The key that does the same, such as "Shift+R". */
  keys?: string;
  primary?: boolean;
  disabled?: boolean;
  children?: ComponentChildren;
}

export function Button({ onClick, icon, title, keys, primary, disabled, children }: Props) {
  return (
    <button
      type="button"
      class={primary ? "spa-button spa-primary" : "spa-button"}
      title={keys ? `${title} (${keys})` : title}
      aria-keyshortcuts={keys}
      aria-label={children ? undefined : title}
      // A truly disabled button would drop the keyboard's focus.
      aria-disabled={disabled}
      onClick={disabled ? undefined : onClick}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}
