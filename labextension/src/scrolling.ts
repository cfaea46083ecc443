import type { RefObject } from "preact";
import { useLayoutEffect } from "preact/hooks";

/** Centres an element in its scrolling box. `scrollIntoView` would scroll the notebook too. */
export function centre(box: HTMLElement | null, selector: string): void {
  const target = box?.querySelector(selector);
  if (!box || !target) return;
  const outer = box.getBoundingClientRect();
  const inner = target.getBoundingClientRect();
  box.scrollTop += inner.top - outer.top - (box.clientHeight - inner.height) / 2;
  if (inner.right > outer.right || inner.left < outer.left) {
    box.scrollLeft += inner.left - outer.left - Math.max(0, box.clientWidth - inner.width) / 2;
  }
}

/** Centres an element only if it is not in view, so that the box stays still between steps. */
export function reveal(box: HTMLElement | null, selector: string): void {
  const inner = box?.querySelector(selector)?.getBoundingClientRect();
  if (!box || !inner) return;
  const outer = box.getBoundingClientRect();
  const across = inner.left < outer.left || inner.left > outer.right;
  if (across || inner.top < outer.top || inner.bottom > outer.bottom) centre(box, selector);
}

/** Shows the end of a box whenever its content changes. */
export function useScrolledToEnd(box: RefObject<HTMLElement | null>, content: unknown): void {
  useLayoutEffect(() => {
    if (box.current) box.current.scrollTop = box.current.scrollHeight;
  }, [box, content]);
}
