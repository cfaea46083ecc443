import {
  elementScroll,
  observeElementOffset,
  observeElementRect,
  Virtualizer,
} from "@tanstack/virtual-core";
import type { RefObject } from "preact";
import { useCallback, useLayoutEffect, useState } from "preact/hooks";

interface Axis {
  count: number;
  /** One size for all items, or each one's. */
  sizes: number | number[];
  horizontal: boolean;
  /** The size of what stays put before the first item. */
  paddingStart: number;
  overscan: number;
}

/** The rows or columns that are in view in a scrolling box, or near it. */
export function useVisible(box: RefObject<HTMLElement | null>, { sizes, ...axis }: Axis) {
  const [, redraw] = useState({});
  const options = {
    ...axis,
    getScrollElement: () => box.current,
    estimateSize: (at: number) => (typeof sizes === "number" ? sizes : (sizes[at] ?? 0)),
    // A new function makes it measure again.
    getItemKey: useCallback((at: number) => at, [sizes]),
    observeElementRect,
    observeElementOffset,
    scrollToFn: elementScroll,
    onChange: () => redraw({}),
  };
  const [virtualizer] = useState(() => new Virtualizer<HTMLElement, HTMLElement>(options));
  virtualizer.setOptions(options);
  useLayoutEffect(() => virtualizer._didMount(), [virtualizer]);
  useLayoutEffect(() => virtualizer._willUpdate());
  return virtualizer.getVirtualItems();
}
