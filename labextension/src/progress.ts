/** The widget of a job that is going well. Every slow cell sends it, so it uses no library. */
import type { Render } from "@anywidget/types";
import { hasExtension, KERNEL_GONE, notebookOf } from "./extension";
import type { Stage } from "./view";

/** What `spa_jupyter/views/content/progress.py` writes. */
interface ProgressView {
  title: string;
  stages: Stage[];
  unlistedStages: number;
}

function element(tag: string, attributes: object, ...children: (Node | string)[]): HTMLElement {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function row({ name, tasks, done, running, failed, skipped }: Stage): HTMLElement[] {
  const part = (count: number) =>
    element("div", { style: `width: ${(100 * count) / Math.max(1, tasks)}%` });
  const figures = { "aria-label": name, "aria-valuemax": tasks, "aria-valuenow": done };
  const said = skipped ? "skipped" : `${done} of ${tasks} tasks`;
  return [
    element("span", { title: name }, name),
    element("div", { role: "progressbar", ...figures }, part(done), part(running)),
    element("span", {}, said, failed ? `, ${failed} failed` : ""),
  ];
}

const render: Render<{ run: ProgressView }> = ({ model, el }) => {
  const title = element("span", { role: "status" });
  const stages = element("div", {});
  const stop = element("button", { type: "button", title: "Stop the Spark job" }, "Stop");
  stop.onclick = () => notebookOf(el)?.stop();
  const head = element("header", {}, title, hasExtension() ? stop : "");
  const names = { class: "spa-running-job spa-live", "aria-label": "Spa debugger" };
  const draw = () => {
    const run = model.get("run");
    title.textContent = run.title;
    const rest = run.unlistedStages ? `Stages not listed: ${run.unlistedStages}` : "";
    stages.replaceChildren(...run.stages.flatMap(row), rest);
  };
  const retire = () => el.replaceChildren();
  // Saved state would show a job that ended long ago.
  if (el.closest(".jupyter-widgets-disconnected")) return;
  el.append(element("section", names, head, stages));
  draw();
  model.on("change:run", draw);
  model.on("comm_live_update", retire);
  el.addEventListener(KERNEL_GONE, retire);
};

export default { render };
