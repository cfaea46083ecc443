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
  close: "M4 4l8 8M12 4l-8 8",
  play: "M5 3l8 5-8 5z",
  point: "M8 4a4 4 0 100 8 4 4 0 000-8z",
  into: "M8 1.5v8M4.8 6.5L8 9.7l3.2-3.2M8 12.6a.7.7 0 100 1.4.7.7 0 000-1.4z",
  out: "M8 10V2M4.8 5L8 1.8 11.2 5M8 12.6a.7.7 0 100 1.4.7.7 0 000-1.4z",
  over: "M2 8.5a6.2 6.2 0 0111.6-1.5M14 3v4.3H9.7M8 11.6a.7.7 0 100 1.4.7.7 0 000-1.4z",
  back: "M14 8.5A6.2 6.2 0 002.4 7M2 3v4.3h4.3M8 11.6a.7.7 0 100 1.4.7.7 0 000-1.4z",
  restart: "M13 9a5.1 5.1 0 11-1.2-4.4L13.3 6M13.5 2.3v4h-4",
  record: "M8 2v8M4.8 7L8 10.2 11.2 7M3 13.5h10",
  transformation: "M2 8h8M7 4.8L10.2 8 7 11.2M13.5 3v10",
  result: "M2.5 4l4 4-4 4M7 4l4 4-4 4M13.5 3v10",
  grid: "M2 3h12v10H2zM2 6.5h12M6 3v10M10 3v10",
  edit: "M2.5 13.5l.7-3L11 2.7 13.3 5l-7.8 7.8zM9.5 4.2l2.3 2.3",
  copy: "M5.5 5.5h8v8h-8zM10.5 3v-.5h-8v8H3",
  trial: "M5.5 2h5M6.5 2v4.5L3 13.5h10l-3.5-7V2M4.8 10h6.4",
  done: "M8 1.5a6.5 6.5 0 100 13 6.5 6.5 0 000-13zM5.2 8.2l2 2 3.6-4",
  share: "M8 10V2M5 4.8L8 1.8l3 3M3 8v5.5h10V8",
  trace: "M14 8H9M9 8L5.5 4H2M9 8l-3.5 4H2M9 8H2",
  flow: "M2 3h12M2 6.3h9M2 9.7h11M2 13h5",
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
