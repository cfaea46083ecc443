/** Draws the saved copy of a run in a notebook, and a `.spa` file. Neither needs a kernel. */
import { ABCWidgetFactory, type DocumentRegistry, DocumentWidget } from "@jupyterlab/docregistry";
import type { IRenderMime } from "@jupyterlab/rendermime";
import { Widget } from "@lumino/widgets";
import { render } from "preact";
import { Report } from "../reports/Report";
import { read, readReport } from "../saved/format";
import { SavedRun } from "../saved/SavedRun";

export const MIME_TYPE = "application/vnd.spa.run+json";
const REPORT_TYPE = "application/vnd.spa.report+json";

/** What `spa_jupyter/views/static.py` puts under that type, if it is to be believed. */
export type Bundle = Partial<
  Record<"copy" | "marker" | "request" | "tone" | "view", unknown>
> | null;

/** The runs that a kernel has just shown. Their live panels are about to stand in for them. */
const arriving = new Set<unknown>();
const WAIT_FOR_LIVE_PANEL_MS = 3000;
// `spa_jupyter/model/spa_file.py` has the same limit.
const LARGEST_FILE_MB = 64;

class SavedOutput extends Widget implements IRenderMime.IRenderer {
  private bundle: Bundle = null;
  private drawn: Bundle | undefined;
  // It is hidden while the live panel stands in for it, and is not drawn until it shows.
  private readonly observer = new ResizeObserver(() => this.draw());

  constructor(private readonly mimeType: string) {
    super();
    this.addClass("spa-saved");
    // These keep MathJax away from dollar signs in records.
    this.node.classList.add("tex2jax_ignore", "mathjax_ignore");
    this.observer.observe(this.node);
  }

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.removeClass(markerOf(this.bundle));
    this.bundle = model.data[this.mimeType] as Bundle;
    this.addClass(markerOf(this.bundle));
    this.toggleClass("spa-copy", this.bundle?.copy === true);
    this.draw();
  }

  override dispose(): void {
    this.observer.disconnect();
    render(null, this.node);
    super.dispose();
  }

  private draw(): void {
    if (this.isDisposed || this.drawn === this.bundle || this.node.offsetWidth === 0) return;
    if (this.bundle?.copy && arriving.has(this.bundle.marker)) {
      setTimeout(() => this.draw(), 200);
      return;
    }
    this.drawn = this.bundle;
    const json = String(this.bundle?.view ?? "{");
    const reading = this.mimeType === REPORT_TYPE ? readReport(json) : read(json, "spa-view");
    render(
      "report" in reading ? <Report {...reading} /> : <SavedRun reading={reading} />,
      this.node,
    );
  }
}

function markerOf(bundle: Bundle): string {
  return /^spa-run-[\w-]*$/.exec(String(bundle?.marker))?.[0] ?? "spa-run-";
}

export function noteArrival(bundle: Bundle | undefined): void {
  if (!bundle?.copy) return;
  arriving.add(bundle.marker);
  setTimeout(() => arriving.delete(bundle.marker), WAIT_FOR_LIVE_PANEL_MS);
}

/** It is safe for untrusted notebooks: the view is checked, and all its text is drawn as text. */
export const rendererFactory: IRenderMime.IRendererFactory = {
  safe: true,
  mimeTypes: [MIME_TYPE, REPORT_TYPE],
  defaultRank: 10,
  createRenderer: ({ mimeType }) => new SavedOutput(mimeType),
};

export class ViewerFactory extends ABCWidgetFactory<DocumentWidget> {
  protected createNewWidget(context: DocumentRegistry.Context): DocumentWidget {
    const content = new Widget();
    content.addClass("spa-viewer");
    const draw = () => {
      const text = context.model.toString();
      const reading =
        text.length > LARGEST_FILE_MB * 2 ** 20
          ? { refusal: `This file is too large: Spa reads up to ${LARGEST_FILE_MB} MB.` }
          : read(text, "spa-run");
      render(<SavedRun reading={reading} />, content.node);
    };
    void context.ready.then(() => {
      draw();
      context.model.contentChanged.connect(draw, content);
    });
    content.disposed.connect(() => render(null, content.node));
    const viewer = new DocumentWidget({ content, context });
    viewer.toolbar.hide();
    return viewer;
  }
}
