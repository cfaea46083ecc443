import { useMemo, useRef } from "preact/hooks";
import { Flow } from "../components/Flow";
import { type Ask, KernelContext, type Send } from "../host";
import { containKeys, useFocusRescue } from "../keyboard";
import type { ReplayParts } from "../replay";
import { Alignment } from "./Alignment";
import type { ReportView } from "./report";
import { Trace } from "./Trace";

interface Props {
  report: ReportView;
  /** Left out by a host that has no kernel. */
  live?: { marker: string; send: Send; ask: Ask; parts: ReplayParts };
}

/** What `spa.trace`, `spa.align` and `spa.flow` display. */
export function Report({ report, live }: Props) {
  const root = useRef<HTMLElement>(null);
  useFocusRescue(root);
  const { send, ask } = live ?? {};
  const kernel = useMemo(
    () => (send && ask ? { send, ask, edit: null, busy: false, running: false, gutter: [] } : null),
    [send, ask],
  );
  return (
    <KernelContext.Provider value={kernel}>
      <section
        ref={root}
        class={live ? `spa-panel spa-live ${live.marker}` : "spa-panel"}
        aria-label={`Spa ${report.kind}`}
        tabIndex={-1}
        onKeyDown={containKeys}
      >
        {report.kind === "trace" && <Trace trace={report} parts={live?.parts} />}
        {report.kind === "alignment" && <Alignment alignment={report} />}
        {report.kind === "flow" && <Flow flow={report.flow} />}
      </section>
    </KernelContext.Provider>
  );
}
