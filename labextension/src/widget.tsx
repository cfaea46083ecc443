/** The anywidget entry: the live host, which has a kernel behind it. */
import type { Render } from "@anywidget/types";
import { render as draw } from "preact";
import { Panel } from "./components/Panel";
import { KERNEL_GONE } from "./extension";
import { questionsTo } from "./questions";
import { Report } from "./reports/Report";
import type { ReportView } from "./reports/report";
import { Reserve, type ReserveParts } from "./reserve";
import type { PanelView } from "./view";

const PARTS = [
  ...(["run", "groups", "group", "member", "spare_groups", "spare_members"] as const),
  ...(["replay", "stop", "listing", "scope", "printed", "entries", "grid"] as const),
  ...(["fix", "outcomes", "work", "traces", "marker", "report"] as const),
];

/** Only the widget of a trace, a flow or an alignment has them. */
interface ReportParts {
  marker?: string;
  report?: ReportView;
}

/** Hides the run's static copy. In JupyterLab, one that another cell displays stays visible. */
function hidingRule(marker: string): string {
  const copy = `:is(.spa-static, .spa-saved).${marker}`;
  const sameCell = `.jp-OutputArea:has(.spa-live.${marker}) .jp-OutputArea-child:has(${copy})`;
  return `${sameCell}, ${copy}:not(.jp-OutputArea *) { display: none !important; }`;
}

const render: Render<PanelView & ReserveParts & ReportParts> = ({ model, el }) => {
  const send = (command: string, args: object) => model.send({ command, arguments: args });
  const questions = questionsTo(model);
  const reserve = new Reserve();
  const select = (group: string, checkpoint: string | null) => {
    send("select", { group, checkpoint });
    reserve.choose(group, checkpoint);
    update();
  };

  let gone = false;
  const update = () => {
    // After a restart, or from saved state, no button would work; the saved copy shows instead.
    if (gone || el.closest(".jupyter-widgets-disconnected")) return draw(null, el);
    const parts = PARTS.map((part) => [part, model.get(part)]);
    const view = reserve.fill(Object.fromEntries(parts));
    const [report, marker] = [model.get("report"), model.get("marker") ?? view.run.marker];
    draw(
      <>
        <style>{hidingRule(marker)}</style>
        {report ? (
          <Report report={report} live={{ marker, send, ask: questions.ask, parts: view }} />
        ) : (
          <Panel view={view} select={select} send={send} ask={questions.ask} />
        )}
      </>,
      el,
    );
  };

  // One message can change several parts, and is drawn once.
  let due = false;
  const changed = () => {
    due = true;
    queueMicrotask(() => {
      if (!due) return;
      due = false;
      update();
    });
  };

  for (const part of PARTS) model.on(`change:${part}`, changed);
  const retire = () => {
    gone = true;
    changed();
  };
  // A comm never comes back to life. ipywidgets tells only of a restart; the extension, of any end.
  model.on("comm_live_update", retire);
  el.addEventListener(KERNEL_GONE, retire);
  update();
  return () => {
    due = false;
    for (const part of PARTS) model.off(`change:${part}`, changed);
    model.off("comm_live_update", retire);
    el.removeEventListener(KERNEL_GONE, retire);
    questions.close();
    draw(null, el);
  };
};

export default { render };
