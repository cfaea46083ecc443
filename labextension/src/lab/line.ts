/** Draws the line of a cell that went well. A notebook may have hundreds, so it uses no library. */
import type { IRenderMime } from "@jupyterlab/rendermime";
import { Widget } from "@lumino/widgets";
import { KERNEL_GONE, notebookOf } from "../extension";

export const LINE_TYPE = "application/vnd.spa.line+json";

/** What `line_bundle` in `spa_jupyter/views/static.py` puts under that type. */
type Line = { flowOf?: unknown } | null | undefined;

/** The runs that this page has heard of from a kernel. Those of a saved notebook get no button. */
const live = new Set<unknown>();
const withQueries = new Set<LineOutput>();

class LineOutput extends Widget implements IRenderMime.IRenderer {
  private run: unknown;
  private button: HTMLButtonElement | null = null;

  constructor() {
    super();
    this.node.className += " spa-summary-line tex2jax_ignore mathjax_ignore";
  }

  async renderModel({ data }: IRenderMime.IMimeModel): Promise<void> {
    this.node.textContent = String(data["text/plain"] ?? "");
    this.run = (data[LINE_TYPE] as Line)?.flowOf;
    this.button = null;
    if (this.run) withQueries.add(this);
    this.offerFlow();
  }

  offerFlow(): void {
    const { run } = this;
    if (this.button || typeof run !== "string" || !live.has(run)) return;
    const button = document.createElement("button");
    Object.assign(button, { type: "button", className: "spa-live", textContent: "Flow" });
    button.title = "Count the rows at each step of the query. This runs it again, with its UDFs";
    const retire = () => {
      live.delete(run);
      button.remove();
    };
    button.addEventListener(KERNEL_GONE, retire);
    button.onclick = () => {
      button.disabled = true;
      void notebookOf(this.node)?.openFlow(run).finally(retire);
    };
    this.button = this.node.appendChild(button);
  }

  override dispose(): void {
    withQueries.delete(this);
    super.dispose();
  }
}

/** An output is drawn before its message is heard here. */
export function noteLine(data: Record<string, unknown> | undefined): void {
  const run = (data?.[LINE_TYPE] as Line)?.flowOf;
  if (!run) return;
  live.add(run);
  for (const line of withQueries) line.offerFlow();
}

export const lineFactory: IRenderMime.IRendererFactory = {
  safe: true,
  mimeTypes: [LINE_TYPE],
  defaultRank: 10,
  createRenderer: () => new LineOutput(),
};
