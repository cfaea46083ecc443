import type { ComponentChildren } from "preact";
import { Icon, type IconName } from "./Icon";

interface Props {
  icon: IconName;
  label: string;
  children: ComponentChildren;
}

export function Remark({ icon, label, children }: Props) {
  return (
    <div class="spa-remark" role="note" aria-label={label}>
      <Icon name={icon} />
      <span>{children}</span>
    </div>
  );
}
