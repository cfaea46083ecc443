/** A page that is loaded before it was saved lacks the panels of cells that can still be resumed. */
import type { NotebookPanel } from "@jupyterlab/notebook";
import { kernelOf, readResumable } from "./kernel";
import { codeCells, usesSpa } from "./notebooks";
import { type Bundle, MIME_TYPE } from "./renderer";

export async function restorePanels(notebook: NotebookPanel): Promise<void> {
  await Promise.all([notebook.context.ready, notebook.sessionContext.ready]);
  const kernel = kernelOf(notebook);
  if (!kernel || !usesSpa(notebook)) return;
  for (const { id, source, count, request, outputs } of await readResumable(kernel)) {
    const cells = codeCells(notebook);
    // A file of an older format keeps no ids.
    const alike = cells.filter(({ sharedModel }) => sharedModel.getSource() === source);
    const cell = cells.find((each) => each.id === id) ?? (alike.length === 1 ? alike[0] : null);
    if (!cell || cell.executionState === "running") continue;
    const shown = Array.from({ length: cell.outputs.length }, (_, at) => cell.outputs.get(at));
    if (shown.some(({ data }) => (data[MIME_TYPE] as Bundle)?.request === request)) continue;
    cell.outputs.clear();
    // As when it is run: all that it holds now comes from the user's own kernel.
    cell.trusted = true;
    cell.executionCount = count;
    for (const output of outputs) cell.outputs.add(output);
  }
}
