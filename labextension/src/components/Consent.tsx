import { useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "./Button";
import { Icon } from "./Icon";

interface Props {
  warning: string;
  /** The label of the button that agrees. */
  action: string;
  onAgree: () => void;
  onCancel: () => void;
}

export function Consent({ warning, action, onAgree, onCancel }: Props) {
  const box = useRef<HTMLDivElement>(null);
  // Cancel takes the focus, so that a second Enter does no harm.
  useLayoutEffect(() => box.current?.querySelector("button")?.focus(), []);
  return (
    <div
      ref={box}
      class="spa-consent"
      role="alertdialog"
      aria-label={warning}
      onKeyDown={(event) => event.key === "Escape" && onCancel()}
    >
      <Icon name="warning" />
      <span class="spa-grow">{warning}</span>
      <Button onClick={onCancel}>Cancel</Button>
      <Button onClick={onAgree}>{action}</Button>
    </div>
  );
}
