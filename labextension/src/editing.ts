import type { RefObject } from "preact";
import { useCallback, useEffect, useState } from "preact/hooks";
import type { EditTarget, Send } from "./host";

const keyOf = ({ file, function: name, start }: EditTarget) => `${file}:${name}:${start}`;

/** The open editors, one for each function. They outlive the choice of a group, to keep drafts. */
export function useEditors(possible: boolean) {
  const [open, setOpen] = useState(new Map<string, EditTarget>());
  if (!possible && open.size > 0) setOpen(new Map());
  const edit = useCallback(
    (target: EditTarget) => setOpen((old) => new Map(old).set(keyOf(target), target)),
    [],
  );
  const close = (key: string) => setOpen((old) => new Map([...old].filter(([k]) => k !== key)));
  return { editors: open, edit: possible ? edit : null, close };
}

/** Has the kernel look for changes when the user comes back, as a module may have been saved. */
export function useLookingAgain(root: RefObject<HTMLElement | null>, send: Send | undefined): void {
  useEffect(() => {
    const panel = root.current;
    if (!panel || !send) return;
    const look = ({ relatedTarget }: FocusEvent) => {
      if (!panel.contains(relatedTarget as Node | null)) send("look_again", {});
    };
    panel.addEventListener("focusin", look);
    return () => panel.removeEventListener("focusin", look);
  }, [root, send]);
}
