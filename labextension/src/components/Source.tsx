import { useContext, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { KernelContext } from "../host";
import { moveFocus } from "../keyboard";
import { centre, reveal } from "../scrolling";
import type { Place, SourceLine } from "../view";
import { Condition } from "./Condition";
import { Gutter } from "./Gutter";
import { Steady } from "./Steady";

const CURRENT = ".spa-current mark, .spa-current:not(:has(mark)) code";

export function Source({ place, lines }: { place: Place; lines: SourceLine[] }) {
  const kernel = useContext(KernelContext);
  const box = useRef<HTMLDivElement>(null);
  const [focused, setFocused] = useState<number | null>(null);
  const [edited, edit] = useState<{ line: number; focus: boolean } | null>(null);
  const current = lines.find((line) => line.current);
  useLayoutEffect(() => {
    // A widget is drawn before it is put on the page, and has no size until then.
    const observer = new ResizeObserver(() => centre(box.current, CURRENT));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    // Measuring forces a layout; just before the paint, the browser needs one anyway.
    const frame = requestAnimationFrame(() => reveal(box.current, CURRENT));
    return () => cancelAnimationFrame(frame);
  }, [current]);
  if (lines.length === 0) {
    return <div class="spa-source spa-empty">The source of {place.file} is not available.</div>;
  }

  const { file } = place;
  const breakable = kernel !== null && !place.library;
  const pointAt = (line: number) =>
    kernel?.gutter.find((at) => at.file === file && at.line === line);
  const tabStop = lines.find(({ number }) => number === focused) ?? current ?? lines[0];
  const toggle = (line: number) => {
    const set = pointAt(line) !== undefined;
    if (set) kernel?.send("clear_breakpoint", { file, line });
    else kernel?.send("set_breakpoint", { file, line, when: null });
    edit(set ? null : { line, focus: false });
  };
  const finish = () => {
    edit(null);
    box.current?.querySelector<HTMLElement>("[tabindex='0']")?.focus();
  };
  return (
    <div class="spa-listing">
      <div
        ref={box}
        class="spa-source"
        role="group"
        aria-label="Source"
        // With no gutter to focus, the keyboard must still be able to scroll it.
        tabIndex={breakable ? -1 : 0}
        onKeyDown={breakable ? moveFocus : undefined}
      >
        <div class="spa-lines">
          {lines.map((line) => (
            <Steady key={line.number} on={[line, line === tabStop, file, breakable, kernel]}>
              <div
                class={line.current ? "spa-line spa-current" : "spa-line"}
                aria-current={line.current}
              >
                {breakable ? (
                  <Gutter
                    line={line.number}
                    point={pointAt(line.number)}
                    tabStop={line === tabStop}
                    onFocus={() => setFocused(line.number)}
                    onToggle={() => toggle(line.number)}
                    onEdit={() => edit({ line: line.number, focus: true })}
                  />
                ) : (
                  <span class="spa-line-number">{line.number}</span>
                )}
                <Code pieces={line.pieces} />
              </div>
            </Steady>
          ))}
        </div>
      </div>
      {edited && (edited.focus || pointAt(edited.line)) && (
        <Condition
          key={edited}
          line={edited.line}
          when={pointAt(edited.line)?.when ?? ""}
          focus={edited.focus}
          onApply={(when) => kernel?.send("set_breakpoint", { file, line: edited.line, when })}
          onDone={finish}
        />
      )}
    </div>
  );
}

function Code({ pieces }: { pieces: SourceLine["pieces"] }) {
  // The same nodes again tell Preact that a line is unchanged, as nearly all are after a step.
  return useMemo(() => {
    const tokens = pieces.map(([text, kind], position) => (
      <span key={position} class={kind ? `spa-token-${kind}` : undefined}>
        {text}
      </span>
    ));
    const marks = pieces.map(([, , marked]) => marked);
    const [start, end] = [marks.indexOf(true), marks.lastIndexOf(true) + 1];
    return (
      <code>
        {tokens.slice(0, Math.max(0, start))}
        {start >= 0 && <mark>{tokens.slice(start, end)}</mark>}
        {tokens.slice(end)}
      </code>
    );
  }, [pieces]);
}
