/**
 * A reloaded page has forgotten the request that ran each cell, so JupyterLab drops what the kernel
 * sends for it. But a panel outlives the page: its saved copy changes, and its cell may be resumed.
 */
import type { ICodeCellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import type { KernelMessage } from "@jupyterlab/services";
import { kernelOf } from "./kernel";
import { codeCells } from "./notebooks";
import { type Bundle, MIME_TYPE } from "./renderer";

type Output = Parameters<ICodeCellModel["outputs"]["add"]>[0];

const OUTPUTS = ["stream", "display_data", "execute_result", "error"];

export function takeStray(notebook: NotebookPanel, message: KernelMessage.IMessage): void {
  const { msg_type: type } = message.header;
  const { transient: _, ...content } = message.content as Record<string, never>;
  const parent = message.parent_header as Partial<KernelMessage.IHeader>;
  if (type === "update_display_data") {
    const bundle = (content.data as Record<string, Bundle> | undefined)?.[MIME_TYPE];
    if (!bundle?.copy) return;
    for (const { outputs, at, copy } of copiesIn(notebook)) {
      if (copy.request === bundle.request && copy.marker === bundle.marker) {
        if (copy.view !== bundle.view) outputs.set(at, { ...content, output_type: "display_data" });
      }
    }
  } else if (OUTPUTS.includes(type) && parent.session !== kernelOf(notebook)?.clientId) {
    // In a shared document, the page that ran the cell may be adding this very output.
    if (notebook.model?.collaborative) return;
    const home = copiesIn(notebook).find(({ copy }) => copy.request === parent.msg_id);
    if (parent.msg_id) home?.outputs.add({ ...content, output_type: type } as Output);
  }
}

function copiesIn(notebook: NotebookPanel) {
  return codeCells(notebook).flatMap(({ outputs }) =>
    Array.from({ length: outputs.length }, (_, at) => at).flatMap((at) => {
      const copy = outputs.get(at).data[MIME_TYPE] as Bundle | undefined;
      return copy?.copy ? [{ outputs, at, copy }] : [];
    }),
  );
}
