import type { Change } from "../../fix";

export function Diffs({ changes }: { changes: Change[] }) {
  return (
    <>
      {changes.map(({ name, lines }, position) => (
        <div key={position} class="spa-change">
          <code class="spa-change-name">{name}</code>
          {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
          <div class="spa-source" role="group" aria-label={`Changes to ${name}`} tabIndex={0}>
            <div class="spa-lines">
              {lines.map(([kind, text], number) => (
                <div key={number} class="spa-line" data-diff={kind}>
                  {text}
                </div>
              ))}
            </div>
          </div>
        </div>
      ))}
    </>
  );
}
