import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import { Widget } from "@lumino/widgets";
import { render } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { percentage } from "../percentage";
import type { FailureMode } from "../view";
import { kernelOf, readMode, setMode } from "./kernel";
import { report, usesSpa } from "./notebooks";

const USUAL: FailureMode = { mode: "debug", threshold: 100 };
const MODES = ["debug", "ignore", "ignore-and-debug"];

/** The notebook toolbar's control. It shows what the kernel holds, so a restart resets it. */
export class ModeItem extends Widget {
  constructor(private readonly notebook: NotebookPanel) {
    super();
    this.addClass("spa-mode-item");
    this.draw(USUAL);
    const { sessionContext } = notebook;
    sessionContext.kernelChanged.connect(() => this.reset(), this);
    sessionContext.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting"].includes(status)) this.draw(USUAL);
    }, this);
    NotebookActions.executed.connect((_, { notebook: content, cell }) => {
      const switches = /%spa\s+o(n|ff)/.test(cell.model.sharedModel.getSource());
      if (content === notebook.content && switches) this.refresh();
    }, this);
    void sessionContext.ready.then(() => this.reset());
  }

  refresh(): void {
    const kernel = kernelOf(this.notebook);
    // A kernel that is restarting, or is not Python's, has no mode to show.
    if (kernel)
      readMode(kernel).then(
        (mode) => this.draw(mode),
        () => {},
      );
  }

  override dispose(): void {
    render(null, this.node);
    super.dispose();
  }

  private reset(): void {
    this.draw(USUAL);
    if (usesSpa(this.notebook)) this.refresh();
  }

  private async choose(mode: FailureMode): Promise<void> {
    this.draw(mode);
    try {
      const kernel = kernelOf(this.notebook);
      if (!kernel) throw new Error("This notebook has no kernel. Choose one first.");
      await setMode(kernel, mode);
    } catch (error) {
      report(error as Error);
      this.reset();
    }
  }

  private draw(shown: FailureMode): void {
    if (this.isDisposed) return;
    render(<Control shown={shown} onChoose={(mode) => this.choose(mode)} />, this.node);
  }
}

function Control(props: { shown: FailureMode; onChoose: (mode: FailureMode) => void }) {
  const { shown, onChoose } = props;
  const [typed, setTyped] = useState(String(shown.threshold));
  useLayoutEffect(() => setTyped(String(shown.threshold)), [shown.threshold]);
  const threshold = percentage(typed);
  return (
    <>
      <select
        aria-label="Spa's mode"
        title="What a failing record does in a cell that Spa debugs, unless the cell says otherwise"
        value={shown.mode}
        onChange={(event) => onChoose({ ...shown, mode: event.currentTarget.value as never })}
      >
        {MODES.map((mode) => (
          <option key={mode} value={mode}>
            Spa: {mode}
          </option>
        ))}
      </select>
      {shown.mode !== "debug" && (
        <label title="Drop failing records up to this share of those read: a number from 0 to 100">
          up to{" "}
          <input
            inputMode="decimal"
            aria-label="Spa's threshold"
            aria-invalid={threshold === null}
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
            onChange={() => threshold !== null && onChoose({ ...shown, threshold })}
            // The toolbar takes the arrow keys to move between its items.
            onKeyDown={(event) => event.stopPropagation()}
          />
          %
        </label>
      )}
    </>
  );
}
