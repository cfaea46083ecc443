/**
 * What the JupyterLab extension does for a live panel. They are bundled apart, so they meet on
 * the page's global object, and the panel works without it.
 */
export interface CellText {
  id: string;
  source: string;
  count: number | null;
}

/** The notebook that a panel is in. */
export interface NotebookLink {
  cells: () => CellText[];
  /** Throws if the cell no longer holds `before`. */
  replace: (id: string, before: string, after: string) => void;
  /** Adds a cell below the panel's own. */
  insert: (source: string) => void;
  /** Works while a cell is running. */
  stop: () => void;
  modeChanged: () => void;
  /** Gives a run that went well a panel, with its flow. */
  openFlow: (run: string) => Promise<void>;
}

/** The event, on a live panel, that tells it that its kernel has ended. */
export const KERNEL_GONE = "spa-kernel-gone";

const KEY = Symbol.for("spa-extension-1");
const page = globalThis as { [KEY]?: (panel: Element) => NotebookLink | null };

export const hasExtension = () => KEY in page;

export function notebookOf(panel: Element | null): NotebookLink | null {
  return (panel && page[KEY]?.(panel)) ?? null;
}

export function offerNotebooks(find: (panel: Element) => NotebookLink | null): void {
  page[KEY] = find;
}
