const STROKES = {
  right: "M6 4l4 4-4 4",
  left: "M10 4L6 8l4 4",
  error: "M8 1.5a6.5 6.5 0 100 13 6.5 6.5 0 000-13zM8 4.8v3.7M8 11v.2",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.4v.2",
  hint: "M8 1.5a6.5 6.5 0 100 13 6.5 6.5 0 000-13zM8 7.5v3.7M8 4.8V5",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.4 10.4L14 14",
  file: "M3.5 1.8h6l3 3v9.4h-9zM6 8h4M6 11h4",
  fetch: "M8 2v8M4.5 7L8 10.5 11.5 7M3 13.5h10",
  stop: "M4 4h8v8H4z",
  busy: "M8 2a6 6 0 016 6",
};

export type IconName = keyof typeof STROKES;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`spa-icon spa-icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={STROKES[name]} />
    </svg>
  );
}
