/** The entry of the JupyterLab and Notebook 7 extension. */
import { ILayoutRestorer, type JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette, IToolbarWidgetRegistry, WidgetTracker } from "@jupyterlab/apputils";
import type { DocumentWidget } from "@jupyterlab/docregistry";
import { INotebookTracker, type NotebookPanel } from "@jupyterlab/notebook";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { offerNotebooks } from "../extension";
import { spaIcon, stopIcon } from "./icons";
import { lineFactory, noteLine } from "./line";
import { ModeItem } from "./ModeItem";
import { debugActiveCell, linkTo, report, retirePanels, stopJobs } from "./notebooks";
import { type Bundle, MIME_TYPE, noteArrival, rendererFactory, ViewerFactory } from "./renderer";
import { restorePanels } from "./restoring";
import { Sidebar } from "./Sidebar";
import { takeStray } from "./strays";

const DEBUG_CELL = "spa:debug-cell";
const STOP = "spa:stop";
const SHOW_RUNS = "spa:show-runs";
const VIEWER = "Spa run";

const saved: JupyterFrontEndPlugin<void> = {
  id: "spa-jupyter:saved",
  description: "Draws saved runs, in notebooks and in .spa files.",
  autoStart: true,
  requires: [IRenderMimeRegistry],
  optional: [ILayoutRestorer],
  activate(app, renderers: IRenderMimeRegistry, restorer: ILayoutRestorer | null) {
    renderers.addFactory(rendererFactory);
    renderers.addFactory(lineFactory);
    const fileTypes = ["spa-run"];
    app.docRegistry.addFileType({
      name: "spa-run",
      displayName: VIEWER,
      extensions: [".spa"],
      icon: spaIcon,
    });
    const factory = new ViewerFactory({
      name: VIEWER,
      fileTypes,
      defaultFor: fileTypes,
      readOnly: true,
    });
    const viewers = new WidgetTracker<DocumentWidget>({ namespace: "spa-viewer" });
    factory.widgetCreated.connect((_, viewer) => {
      viewer.title.icon = spaIcon;
      void viewers.add(viewer);
    });
    app.docRegistry.addWidgetFactory(factory);
    void restorer?.restore(viewers, {
      command: "docmanager:open",
      args: ({ context }) => ({ path: context.path, factory: VIEWER }),
      name: ({ context }) => context.path,
    });
  },
};

const notebooks: JupyterFrontEndPlugin<void> = {
  id: "spa-jupyter:notebooks",
  description: "Spa's commands, toolbar items and sidebar.",
  autoStart: true,
  requires: [INotebookTracker, IToolbarWidgetRegistry],
  optional: [ICommandPalette],
  activate(
    app,
    tracker: INotebookTracker,
    toolbars: IToolbarWidgetRegistry,
    palette: ICommandPalette | null,
  ) {
    const modeItems = new WeakMap<NotebookPanel, ModeItem>();
    toolbars.addFactory<NotebookPanel>("Notebook", "spa-mode", (notebook) => {
      const item = new ModeItem(notebook);
      modeItems.set(notebook, item);
      return item;
    });
    offerNotebooks((panel) => {
      const notebook = tracker.find(({ node }) => node.contains(panel));
      return notebook ? linkTo(notebook, panel, () => modeItems.get(notebook)?.refresh()) : null;
    });
    tracker.widgetAdded.connect((_, notebook) => {
      const { context, sessionContext } = notebook;
      // A kernel that is restarting, or is not Python's, has none.
      restorePanels(notebook).catch(() => {});
      sessionContext.kernelChanged.connect(() => retirePanels(notebook));
      sessionContext.statusChanged.connect((_, status) => {
        if (["restarting", "autorestarting", "dead"].includes(status)) retirePanels(notebook);
      });
      sessionContext.iopubMessage.connect((_, message) => {
        // Several views of one notebook hear each message.
        if (tracker.find((view) => view.context === context) !== notebook) return;
        const type = message.header.msg_type;
        const { data } = message.content as { data?: Record<string, Bundle> };
        if (type === "display_data") noteArrival(data?.[MIME_TYPE]);
        if (type.endsWith("display_data")) noteLine(data);
        takeStray(notebook, message);
      });
    });

    const sidebar = new Sidebar(tracker);
    sidebar.title.icon = spaIcon;
    sidebar.title.caption = "Spa runs";
    app.shell.add(sidebar, "right", { rank: 600 });

    const isCode = () => tracker.activeCell?.model.type === "code";
    app.commands.addCommand(DEBUG_CELL, {
      label: "Debug this cell with Spa",
      caption: "Debug this cell with Spa",
      icon: spaIcon,
      isEnabled: isCode,
      isVisible: isCode,
      execute: () => tracker.currentWidget && debugActiveCell(tracker.currentWidget).catch(report),
    });
    tracker.activeCellChanged.connect(() => app.commands.notifyCommandChanged(DEBUG_CELL));
    app.commands.addCommand(STOP, {
      label: "Stop Spark jobs with Spa",
      caption: "Stop this notebook's Spark jobs",
      icon: stopIcon,
      execute: () => tracker.currentWidget && stopJobs(tracker.currentWidget),
    });
    app.commands.addCommand(SHOW_RUNS, {
      label: "Show Spa runs",
      execute: () => app.shell.activateById(sidebar.id),
    });
    for (const command of [DEBUG_CELL, STOP, SHOW_RUNS])
      palette?.addItem({ command, category: "Spa" });
  },
};

export default [saved, notebooks];
