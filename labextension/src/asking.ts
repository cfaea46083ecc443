import { useState } from "preact/hooks";
import type { Activity } from "./view";

/** Follows one question to the kernel at a time, as an activity. */
export function useAsking() {
  const [activity, setActivity] = useState<Activity | null>(null);
  /** `work` gives what to say once it is done. */
  const follow = async (text: string, work: () => Promise<string | null>) => {
    if (activity?.busy) return;
    setActivity({ text, busy: true, failed: false });
    try {
      const said = await work();
      setActivity(said === null ? null : { text: said, busy: false, failed: false });
    } catch (error) {
      setActivity({ text: (error as Error).message, busy: false, failed: true });
    }
  };
  return { activity, follow };
}
