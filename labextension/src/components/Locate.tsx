import { useContext } from "preact/hooks";
import { KernelContext } from "../host";
import type { MemberView } from "../view";
import { Button } from "./Button";
import { Icon } from "./Icon";

export function Locate({ member }: { member: MemberView }) {
  const kernel = useContext(KernelContext);
  if (member.location) {
    return (
      <span class="spa-location">
        <Icon name="file" />
        <code>{member.location}</code>
      </span>
    );
  }
  if (!kernel || !member.locatable) return null;
  return (
    <Button
      icon="file"
      title="Find this record's file and line; may run a Spark job"
      disabled={kernel.busy}
      onClick={() => kernel.send("locate", { checkpoint: member.id })}
    >
      Locate
    </Button>
  );
}
