import type { ICodeCellModel } from "@jupyterlab/cells";
import type { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import { Widget } from "@lumino/widgets";
import { render } from "preact";
import { Button } from "../components/Button";
import { Icon, type IconName } from "../components/Icon";
import { LINE_TYPE } from "./line";
import { codeCells, stopJobs } from "./notebooks";
import { type Bundle, MIME_TYPE } from "./renderer";

const ICONS: Record<string, IconName> = { failure: "error", hit: "point", success: "done" };
const WIDGETS = ["Spa debugger", "Spa: running"];
const LOOK_EVERY_MS = 500;

interface Entry {
  cell: ICodeCellModel;
  headline: string;
  icon: IconName;
}

/** Read from the outputs, so that a notebook with no kernel lists its runs too. */
function runsIn(cell: ICodeCellModel): Entry[] {
  const outputs = Array.from({ length: cell.outputs.length }, (_, at) => cell.outputs.get(at).data);
  const entries = outputs.flatMap((data) => {
    const start = String(data["text/html"] ?? "").slice(0, 60);
    const [headline = ""] = String(data["text/plain"] ?? "")
      .slice(0, 300)
      .split("\n");
    // An older notebook's line is HTML.
    const isOldLine = start.includes('class="spa-line"') && headline.startsWith("Spa: ");
    const isLine = LINE_TYPE in data || isOldLine;
    if (!isLine && !start.includes('class="spa-copy"')) return [];
    const tone = String((data[MIME_TYPE] as Bundle)?.tone);
    const icon = (Object.hasOwn(ICONS, tone) && ICONS[tone]) || "hint";
    return [{ cell, headline: headline.replace(/^Spa: /, ""), icon }];
  });
  const hasPanel = outputs.some((data) => WIDGETS.includes(String(data["text/plain"])));
  const inProgress = entries.length === 0 && hasPanel;
  return inProgress ? [{ cell, headline: "Running", icon: "busy" }] : entries;
}

export class Sidebar extends Widget {
  private timer: number | undefined;

  constructor(private readonly tracker: INotebookTracker) {
    super();
    this.id = "spa-runs";
    this.addClass("spa-sidebar");
  }

  // An update to a display emits no signal on the notebook, so it is looked at while this shows.
  protected override onAfterShow(): void {
    clearInterval(this.timer);
    this.timer = setInterval(() => this.draw(), LOOK_EVERY_MS);
    this.draw();
  }

  protected override onAfterAttach(): void {
    if (this.isVisible) this.onAfterShow();
  }

  protected override onAfterHide(): void {
    clearInterval(this.timer);
  }

  private draw(): void {
    render(<Runs notebook={this.tracker.currentWidget} />, this.node);
  }
}

function Runs({ notebook }: { notebook: NotebookPanel | null }) {
  const entries = notebook ? codeCells(notebook).flatMap(runsIn) : [];
  const placeOf = ({ cell }: Entry) =>
    notebook?.content.widgets.findIndex(({ model }) => model === cell) ?? -1;
  const reveal = (entry: Entry) => {
    if (!notebook) return;
    notebook.content.activeCellIndex = placeOf(entry);
    void notebook.content.scrollToItem(placeOf(entry), "start");
  };
  return (
    <nav class="spa-panel" aria-label="Spa runs">
      <div class="spa-bar">
        <span class="spa-title">Spa runs</span>
        {notebook && (
          <Button
            icon="stop"
            title="Stop this notebook's Spark jobs"
            onClick={() => stopJobs(notebook)}
          >
            Stop
          </Button>
        )}
      </div>
      {entries.map((entry, number) => (
        <button key={number} type="button" class="spa-run" onClick={() => reveal(entry)}>
          <Icon name={entry.icon} />
          <span>
            {entry.headline}
            <span class="spa-note">Cell [{entry.cell.executionCount ?? " "}]</span>
          </span>
        </button>
      ))}
      {entries.length === 0 && (
        <div class="spa-empty">
          {notebook ? "No runs yet. Start a cell with %%spadebug." : "No notebook is open."}
        </div>
      )}
    </nav>
  );
}
