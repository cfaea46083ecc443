import type { Activity } from "../view";
import { Button } from "./Button";
import { Icon } from "./Icon";

interface Props {
  activity: Activity | null;
  onStop?: () => void;
}

export function ActivityBar({ activity, onStop }: Props) {
  // A screen reader announces changes only in a region that was there before them.
  return (
    <div aria-live="polite">
      {activity && (
        <div class="spa-bar spa-activity" data-failed={activity.failed}>
          <Icon name={activity.busy ? "busy" : activity.failed ? "error" : "hint"} />
          <span class="spa-grow">{activity.text}</span>
          {activity.busy && onStop && (
            <Button icon="stop" onClick={onStop}>
              Stop
            </Button>
          )}
        </div>
      )}
    </div>
  );
}
