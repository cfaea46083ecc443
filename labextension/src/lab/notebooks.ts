/** What Spa does to a notebook's cells. */
import { Notification } from "@jupyterlab/apputils";
import type { ICodeCellModel } from "@jupyterlab/cells";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import { KERNEL_GONE, type NotebookLink } from "../extension";
import { kernelOf, loadMagics, openFlow, stop } from "./kernel";

const USES_SPA = /%spa|spa_jupyter|kernel_magics/;
const LOADS_SPA = /^\s*%(re)?load_ext\s+(spa_jupyter|kernel_magics)\b/m;

export function codeCells(notebook: NotebookPanel): ICodeCellModel[] {
  return [...(notebook.model?.cells ?? [])].filter(
    ({ type }) => type === "code",
  ) as ICodeCellModel[];
}

export function usesSpa(notebook: NotebookPanel): boolean {
  return codeCells(notebook).some(({ sharedModel }) => USES_SPA.test(sharedModel.getSource()));
}

export function report(error: Error): void {
  Notification.error(`Spa: ${error.message}`, { autoClose: 8000 });
}

export function stopJobs(notebook: NotebookPanel): void {
  const kernel = kernelOf(notebook);
  // The kernel's own status turns idle whenever a subshell has answered.
  const isBusy = () =>
    kernel?.status === "busy" ||
    codeCells(notebook).some((cell) => cell.executionState === "running");
  if (kernel) stop(kernel, isBusy).catch(report);
}

/** Each live panel makes way for its saved copy. Cells off the screen are not in the page. */
export function retirePanels(notebook: NotebookPanel): void {
  for (const { node } of notebook.content.widgets)
    for (const panel of node.querySelectorAll(".spa-live"))
      panel.dispatchEvent(new Event(KERNEL_GONE, { bubbles: true }));
}

/** The magics go into the notebook's text, so that Restart and Run All does the same again. */
export async function debugActiveCell(notebook: NotebookPanel): Promise<void> {
  const { content, sessionContext, model } = notebook;
  const cell = content.activeCell;
  if (!model || cell?.model.type !== "code") return;
  await sessionContext.ready;
  const kernel = kernelOf(notebook);
  if (!kernel) throw new Error("This notebook has no kernel. Choose one first.");
  await loadMagics(kernel);
  const text = cell.model.sharedModel;
  if (!/^\s*(%%time\s+)?%%spadebug\b/.test(text.getSource()))
    text.updateSource(0, 0, "%%spadebug\n");
  const at = content.widgets.indexOf(cell);
  const above = content.widgets.slice(0, at).map(({ model }) => model.sharedModel.getSource());
  if (!above.some((source) => LOADS_SPA.test(source))) {
    model.sharedModel.insertCell(at, { cell_type: "code", source: "%load_ext spa_jupyter" });
  }
  content.deselectAll();
  content.activeCellIndex = content.widgets.indexOf(cell);
  await NotebookActions.run(content, sessionContext);
}

export function linkTo(
  notebook: NotebookPanel,
  panel: Element,
  modeChanged: () => void,
): NotebookLink {
  return {
    modeChanged,
    stop: () => stopJobs(notebook),
    async openFlow(run) {
      const kernel = kernelOf(notebook);
      if (kernel) await openFlow(kernel, run).catch(report);
    },
    cells: () =>
      codeCells(notebook).map(({ id, sharedModel, executionCount }) => ({
        id,
        source: sharedModel.getSource(),
        count: executionCount,
      })),
    replace(id, before, after) {
      const text = codeCells(notebook).find((cell) => cell.id === id)?.sharedModel;
      if (text?.getSource() !== before) throw new Error("The cell changed meanwhile. Try again.");
      // Not `setSource`: this is one change that Ctrl+Z in the cell takes back.
      text.updateSource(0, before.length, after);
    },
    insert(source) {
      const at = notebook.content.widgets.findIndex(({ node }) => node.contains(panel));
      notebook.model?.sharedModel.insertCell(at + 1, { cell_type: "code", source });
    },
  };
}
