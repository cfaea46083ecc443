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
