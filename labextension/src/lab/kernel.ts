/** Calls `kernel_magics/requests.py` in a notebook's kernel, leaving no output and no history. */
import type { ICodeCellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import type { Kernel } from "@jupyterlab/services";
import type { FailureMode } from "../view";

const REQUESTS = "__import__('kernel_magics.requests').requests";
const LACKS_SPA = "This kernel lacks Spa. In Spa's checkout, run pip install . with its Python.";
const IS_LOADED = "'spa_jupyter' in __import__('sys').modules";

export function kernelOf(notebook: NotebookPanel): Kernel.IKernelConnection | null {
  return notebook.sessionContext.session?.kernel ?? null;
}

/** The `repr` of the expression's value. */
async function evaluate(kernel: Kernel.IKernelConnection, expression: string): Promise<string> {
  return String((await bundleOf(kernel, expression))["text/plain"] ?? "");
}

async function bundleOf(kernel: Kernel.IKernelConnection, expression: string) {
  const request = { code: "", silent: true, user_expressions: { value: expression } };
  const { content } = await kernel.requestExecute({ ...request, stop_on_error: false }).done;
  if (content.status !== "ok") throw new Error("The kernel did not answer.");
  const value = content.user_expressions.value as
    | { status: "ok"; data: Record<string, unknown> }
    | { status: "error"; ename: string; evalue: string }
    | undefined;
  if (value?.status === "ok") return value.data;
  const missing = !value || value.ename === "ModuleNotFoundError";
  throw new Error(missing ? LACKS_SPA : value.evalue);
}

function parsedMode(said: string): FailureMode {
  const [mode, threshold] = said.replaceAll("'", "").split(" ");
  return { mode: mode as FailureMode["mode"], threshold: Number(threshold) };
}

/** It does not import Spa: merely opening a notebook must change nothing in its kernel. */
export async function readMode(kernel: Kernel.IKernelConnection): Promise<FailureMode> {
  return parsedMode(await evaluate(kernel, `${REQUESTS}.mode() if ${IS_LOADED} else 'debug 100'`));
}

export async function setMode(kernel: Kernel.IKernelConnection, { mode, threshold }: FailureMode) {
  return parsedMode(await evaluate(kernel, `${REQUESTS}.set_mode('${mode}', ${threshold})`));
}

interface ResumableCell {
  id: string;
  source: string;
  count: number | null;
  /** The id of the message that ran it. */
  request: string;
  outputs: Parameters<ICodeCellModel["outputs"]["add"]>[0][];
}

export async function readResumable(kernel: Kernel.IKernelConnection): Promise<ResumableCell[]> {
  const bundle = await bundleOf(kernel, `${IS_LOADED} and ${REQUESTS}.resumable_cells()`);
  return (bundle["application/json"] ?? []) as ResumableCell[];
}

export async function openFlow(kernel: Kernel.IKernelConnection, run: string): Promise<void> {
  const opened = await evaluate(kernel, `${REQUESTS}.open_flow(${JSON.stringify(run)})`);
  if (opened !== "True") throw new Error("The kernel no longer has that run. Run its cell again.");
}

export async function loadMagics(kernel: Kernel.IKernelConnection): Promise<void> {
  await evaluate(kernel, "get_ipython().extension_manager.load_extension('spa_jupyter')");
}

/** Cancels Spa's jobs. If a cell is busy with anything else, it is interrupted. */
export async function stop(kernel: Kernel.IKernelConnection, isBusy: () => boolean): Promise<void> {
  const cancel = async (on: Kernel.IKernelConnection) =>
    (await evaluate(on, `${IS_LOADED} and ${REQUESTS}.stop()`)) === "True";
  if (!isBusy()) {
    await cancel(kernel);
  } else if (!(kernel.supportsSubshells && (await inSubshell(kernel, cancel))) && isBusy()) {
    await kernel.interrupt();
  }
}

/** A request to the main shell would wait for the running cell. */
async function inSubshell<Result>(
  kernel: Kernel.IKernelConnection,
  work: (subshell: Kernel.IKernelConnection) => Promise<Result>,
): Promise<Result> {
  const { subshell_id } = (await kernel.requestCreateSubshell({}).done).content;
  const subshell = kernel.clone();
  try {
    subshell.subshellId = subshell_id;
    return await work(subshell);
  } finally {
    subshell.dispose();
    kernel.requestDeleteSubshell({ subshell_id });
  }
}
