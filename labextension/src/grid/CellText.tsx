import { readCell } from "./cells";

// At either end of a string, or several together.
const STRAY_SPACES = /((?<=^['"]) +| +(?=['"]$)| {2,})/;

/** Null, the empty string, the text "null" and stray spaces each look different. */
export function CellText({ text }: { text: string }) {
  const { kind, plain } = readCell(text);
  if (kind === "null") return <span class="spa-null">null</span>;
  if (kind !== "string") return <>{plain}</>;
  return (
    <span>
      {text.split(STRAY_SPACES).map((part, at) =>
        at % 2 ? (
          <span key={at} class="spa-spaces" title={`${part.length} space(s)`}>
            {part}
          </span>
        ) : (
          part
        ),
      )}
    </span>
  );
}
