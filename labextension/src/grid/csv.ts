import type { Table, TableRow } from "../view";
import type { Cell } from "./cells";
import { type Column, cellAt, spans } from "./columns";

// A spreadsheet runs a cell that starts so, quoted or not. Some fold the wide forms into these.
const FORMULA = /^\s*[=+\-@＝＋－＠]|^[\t\r\n]/;
const PLAIN_NUMBER = /^[+-]?\d+(\.\d+)?(e[+-]?\d+)?$/i;

/** Null is nothing at all, and the empty string is two quotes. */
function field({ kind, plain }: Cell): string {
  if (kind === "null") return "";
  if (kind === "number" && PLAIN_NUMBER.test(plain)) return plain;
  const safe = FORMULA.test(plain) && !PLAIN_NUMBER.test(plain) ? `'${plain}` : plain;
  return `"${safe.replaceAll('"', '""')}"`;
}

/** A record of another shape is whole in the first of the record's columns. */
export function asCsv(table: Table, columns: Column[], rows: TableRow[]): string {
  const first = columns.find(({ isData }) => isData);
  const line = (row: TableRow) =>
    columns.map((column) =>
      column.isData && column !== first && spans(table, row)
        ? ""
        : field(cellAt(table, row, column)),
    );
  const headings = columns.map(({ name }) => field({ kind: "other", plain: name, isCut: false }));
  return [headings, ...rows.map(line)].map((fields) => `${fields.join(",")}\r\n`).join("");
}

export function download(name: string, csv: string): void {
  const link = document.createElement("a");
  // Without the mark, Excel does not read it as UTF-8.
  link.href = URL.createObjectURL(new Blob(["\ufeff", csv], { type: "text/csv" }));
  link.download = `${name.toLowerCase().replace(/\W+/g, "-")}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
