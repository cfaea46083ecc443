import { useContext } from "preact/hooks";
import { KernelContext } from "../host";
import type { Activity } from "../view";
import { Button } from "./Button";
import { Icon } from "./Icon";

export function ActivityBar({ activity }: { activity: Activity | null }) {
  const kernel = useContext(KernelContext);
  // A screen reader announces changes only in a region that was there before them.
  return (
    <div aria-live="polite">
      {activity && (
        <div class="spa-bar spa-activity" data-failed={activity.failed}>
          <Icon name={activity.busy ? "busy" : activity.failed ? "error" : "hint"} />
          <span class="spa-grow">{activity.text}</span>
          {activity.busy && kernel && (
            <Button icon="stop" onClick={() => kernel.send("stop", {})}>
              Stop
            </Button>
          )}
        </div>
      )}
    </div>
  );
}
