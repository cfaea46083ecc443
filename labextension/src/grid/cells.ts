/** A cell comes as a value in Python's notation. This reads it back, to show, sort and export it. */
import type { Table, ValueNode } from "../view";

export interface Cell {
  kind: "null" | "string" | "number" | "other";
  /** A string's without its quotes, and a date's as ISO has it. */
  plain: string;
  /** Whether the kernel has more of it. */
  isCut: boolean;
}

const NULLS = new Set(["None", "null", "<NA>", "NaT"]);
const NUMBER = /^(-?(\d+\.?\d*(e[+-]?\d+)?|inf)|nan)$/i;
const BOXED = /^(?:Decimal|np\.\w+)\('?([^']*?)'?\)$/;
const MOMENT = /^datetime\.date(time)?\(([\d, ]+)\)$/;
const ESCAPE = /\\(x[\da-f]{2}|u[\da-f]{4}|U00(?:0[\da-f]|10)[\da-f]{4}|[nrt'"\\])/g;
const LETTERS: Record<string, string> = { n: "\n", r: "\r", t: "\t" };

export function readCell(text: string): Cell {
  if (NULLS.has(text)) return { kind: "null", plain: "", isCut: false };
  const isCut = text.includes("…");
  if (/^['"]/.test(text)) {
    const ending = text.endsWith("…") ? "…" : "";
    const quoted = ending ? text.slice(0, -1) : text;
    const inner = quoted.slice(1, quoted.endsWith(text.charAt(0)) ? -1 : undefined);
    return { kind: "string", plain: inner.replace(ESCAPE, unescaped) + ending, isCut: !!ending };
  }
  const bare = BOXED.exec(text)?.[1] ?? text;
  if (NUMBER.test(bare)) return { kind: "number", plain: bare, isCut };
  return { kind: "other", plain: asMoment(text) ?? text, isCut };
}

function unescaped(_: string, code: string): string {
  if (code.length === 1) return LETTERS[code] ?? code;
  return String.fromCodePoint(Number.parseInt(code.slice(1), 16));
}

function asMoment(text: string): string | null {
  const [, hasTime, numbers] = MOMENT.exec(text) ?? [];
  if (!numbers) return null;
  const parts = numbers.split(", ");
  const part = (at: number, width = 2) => (parts[at] ?? "0").padStart(width, "0");
  const time = ` ${part(3)}:${part(4)}:${part(5)}${parts[6] ? `.${part(6, 6)}` : ""}`;
  return `${part(0, 4)}-${part(1)}-${part(2)}${hasTime ? time : ""}`;
}

/** As `executor/by_value/cells.py` orders them: null, numbers, NaN, and then text. */
export function compareCells(one: Cell, other: Cell): number {
  const [first, second] = [sortKey(one), sortKey(other)];
  if (first[0] !== second[0]) return first[0] - second[0];
  return first[1] < second[1] ? -1 : first[1] > second[1] ? 1 : 0;
}

function sortKey({ kind, plain }: Cell): [rank: number, value: number | string] {
  if (kind !== "number") return [kind === "null" ? 0 : 3, plain.toLowerCase()];
  const number = Number(plain.replace("inf", "Infinity"));
  return Number.isNaN(number) ? [2, 0] : [1, number];
}

/** Values as the rows of a table. Their parts are its columns, if most have the same. */
export function tableOf(values: ValueNode[], namesArePlaces = false): Table {
  const shapeOf = ({ children = [] }: ValueNode) => JSON.stringify(children.map((e) => e.name));
  const shapes = values.map(shapeOf);
  const common = shapes.find(
    (shape) => 2 * shapes.filter((e) => e === shape).length > shapes.length,
  );
  const fits = (value: ValueNode) => value.children !== undefined && shapeOf(value) === common;
  const alike = values.filter(fits);
  const first = alike[0]?.children ?? [];
  const typeOf = (cells: (ValueNode | undefined)[]) =>
    [...new Set(cells.map((cell) => cell?.type))].filter((type) => type !== "NoneType").join(" | ");
  return {
    columns: first.map(({ name }) => name.replace(/^'(.+)'$/, "$1").replace(/^\d+$/, "[$&]")),
    types: first.length
      ? first.map((_, at) => typeOf(alike.map(({ children }) => children?.[at])))
      : [typeOf(values)],
    omittedColumns: Math.max((alike[0]?.size ?? 0) - first.length, 0),
    rows: values.map((value, index) => ({
      index,
      label: namesArePlaces ? String(index + 1) : value.name,
      place: namesArePlaces ? value.name.replace(/^.*\//, "") : undefined,
      cells: (fits(value) ? (value.children ?? []) : [value]).map(({ text }) => text),
    })),
  };
}
