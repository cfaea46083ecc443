import { useLayoutEffect, useRef } from "preact/hooks";
import { centre } from "../scrolling";
import type { Frame, SourceLine } from "../view";

export function Source({ frame }: { frame: Frame }) {
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const show = () => centre(box.current, ".spa-current mark, .spa-current:not(:has(mark)) code");
    // A widget is drawn before it is put on the page, and has no size until then.
    const observer = new ResizeObserver(show);
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  if (frame.lines.length === 0) {
    return <div class="spa-source spa-empty">The source of {frame.file} is not available.</div>;
  }
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <div ref={box} class="spa-source" role="group" aria-label="Source" tabIndex={0}>
      <div class="spa-lines">
        {frame.lines.map((line) => (
          <Line key={line.number} line={line} />
        ))}
      </div>
    </div>
  );
}

function Line({ line }: { line: SourceLine }) {
  const tokens = line.pieces.map(([text, kind], position) => (
    <span key={position} class={kind ? `spa-token-${kind}` : undefined}>
      {text}
    </span>
  ));
  const marks = line.pieces.map(([, , marked]) => marked);
  const [start, end] = [marks.indexOf(true), marks.lastIndexOf(true) + 1];
  return (
    <div class={line.current ? "spa-line spa-current" : "spa-line"} aria-current={line.current}>
      <span class="spa-line-number">{line.number}</span>
      <code>
        {tokens.slice(0, Math.max(0, start))}
        {start >= 0 && <mark>{tokens.slice(start, end)}</mark>}
        {tokens.slice(end)}
      </code>
    </div>
  );
}
