import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";

const PAGE = 8;

/** The items of the list, tree or table that is handling this event. */
export function itemsOf(event: Event): HTMLElement[] {
  return [...(event.currentTarget as HTMLElement).querySelectorAll<HTMLElement>("[data-item]")];
}

/** Moves the focus as an arrow, page, Home or End key asks, and returns the item's position. */
export function moveFocus(event: KeyboardEvent): number | null {
  const items = itemsOf(event);
  const from = items.indexOf(event.target as HTMLElement);
  const targets: Record<string, number> = {
    ArrowDown: from + 1,
    ArrowUp: from - 1,
    PageDown: from + PAGE,
    PageUp: from - PAGE,
    Home: 0,
    End: items.length - 1,
  };
  const target = targets[event.key];
  if (target === undefined) return null;
  event.preventDefault();
  const position = Math.max(0, Math.min(target, items.length - 1));
  items[position]?.focus();
  return position;
}

/** In a notebook's command mode, a bare letter adds or deletes a cell. Ctrl+S and its like pass. */
export function containKeys(event: KeyboardEvent): void {
  if (!event.ctrlKey && !event.metaKey) event.stopPropagation();
}

/**
 * Calls `onKey` with names such as "N" and "Shift+R" while the focus is anywhere in the panel that
 * holds `anchor`, but for its fields. It returns whether it took the key.
 */
export function usePanelKeys(
  anchor: RefObject<HTMLElement | null>,
  onKey: (name: string, held: boolean) => boolean,
): void {
  const latest = useRef(onKey);
  latest.current = onKey;
  useLayoutEffect(() => {
    const panel = anchor.current?.closest<HTMLElement>(".spa-panel");
    const listener = (event: KeyboardEvent) => {
      const typing = (event.target as Element).matches("input:not([type=checkbox]), select");
      if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
      const name = (event.shiftKey ? "Shift+" : "") + event.key.toUpperCase();
      if (latest.current(name, event.repeat)) event.preventDefault();
    };
    panel?.addEventListener("keydown", listener);
    return () => panel?.removeEventListener("keydown", listener);
  }, [anchor]);
}

/** When the focused control goes away, as Locate does, keeps the focus in the panel. */
export function useFocusRescue(root: RefObject<HTMLElement | null>): void {
  useEffect(() => {
    const panel = root.current;
    if (!panel) return;
    let focused: Element | null = null;
    const remember = (event: Event) => {
      focused = event.target as Element;
    };
    const observer = new MutationObserver(() => {
      if (!focused || focused.isConnected) return;
      focused = null;
      if (document.activeElement === document.body) panel.focus({ preventScroll: true });
    });
    panel.addEventListener("focusin", remember);
    observer.observe(panel, { childList: true, subtree: true });
    return () => {
      panel.removeEventListener("focusin", remember);
      observer.disconnect();
    };
  }, [root]);
}
