/** A table's columns, their order and widths, and the order of the rows that the page itself has. */
import {
  columnFilteringFeature,
  columnPinningFeature,
  columnSizingFeature,
  columnVisibilityFeature,
  constructTable,
  createFilteredRowModel,
  createSortedRowModel,
  globalFilteringFeature,
  rowSortingFeature,
  tableFeatures,
} from "@tanstack/table-core";
import { storeReactivityBindings } from "@tanstack/table-core/store-reactivity-bindings";
import type { Table, TableRow } from "../view";
import { type Cell, compareCells, readCell } from "./cells";

/** The place of one of the record's columns, a fact about the row, or the whole record. */
export type ColumnKey = number | "label" | "place" | "message" | "record";

export interface Query {
  sortedBy: ColumnKey;
  descending: boolean;
  search: string;
}

export interface Column {
  key: ColumnKey;
  name: string;
  type: string;
  atFault: boolean;
  /** Whether it holds the record's values, rather than Spa's words. */
  isData: boolean;
  width: number;
}

export const UNSORTED: Query = { sortedBy: "label", descending: false, search: "" };

const CHARACTER = 7.9;
const CHARACTER_OF_WORDS = 6.6;
const PADDING = 22;
const LONGEST_NAME = 24;
const MOST_PINNED = 3;

/** Null where the row is of another shape, and so has no such column. */
export function textAt(table: Table, row: TableRow, key: ColumnKey): string | null {
  if (key === "label") return row.label ?? String(row.index);
  if (key === "place" || key === "message") return row[key] ?? "";
  if (key === "record") return row.cells[0] ?? "";
  return spans(table, row) ? null : (row.cells[key] ?? "");
}

export function spans(table: Table, row: TableRow): boolean {
  return row.cells.length < table.columns.length;
}

export function cellAt(table: Table, row: TableRow, column: Column): Cell {
  const text = textAt(table, row, column.key) ?? row.cells[0] ?? "";
  return column.isData ? readCell(text) : { kind: "other", plain: text, isCut: false };
}

/** Each is as wide as these rows need. */
export function columnsOf(table: Table, rows: TableRow[]): Column[] {
  const column = (key: ColumnKey, name: string, type = ""): Column => {
    const isData = typeof key === "number" || key === "record";
    const atFault = typeof key === "number" && (table.atFault?.includes(key) ?? false);
    const lengths = rows.map((row) => {
      const text = textAt(table, row, key) ?? "";
      return /^(datetime|Decimal)/.test(text) ? readCell(text).plain.length : text.length;
    });
    const longest = key === "record" ? 110 : table.columns.length < 5 ? 60 : 32;
    const length = Math.min(Math.max(0, ...lengths), isData ? longest : 48);
    const heading = Math.min(name.length, LONGEST_NAME) * CHARACTER + (atFault ? 32 : 12);
    const marks = key === "label" ? 28 : 0;
    const cells = length * (isData ? CHARACTER : CHARACTER_OF_WORDS) + marks;
    const types = Math.min(type.length + (atFault ? 10 : 0), LONGEST_NAME) * 6;
    const width = Math.ceil(Math.max(heading, cells, types)) + PADDING;
    return { key, name, type, atFault, isData, width };
  };
  const has = (fact: "place" | "message") => rows.some((row) => row[fact]);
  return [
    column("label", "#"),
    ...(has("place") ? [column("place", "file and line")] : []),
    ...(table.columns.length > 0
      ? table.columns.map((name, at) => column(at, name, table.types?.[at]))
      : [column("record", "record", table.types?.[0])]),
    ...(has("message") ? [column("message", "error")] : []),
  ];
}

const features = tableFeatures({
  coreReactivityFeature: storeReactivityBindings(),
  columnVisibilityFeature,
  columnPinningFeature,
  columnSizingFeature,
  columnFilteringFeature,
  globalFilteringFeature,
  rowSortingFeature,
  filteredRowModel: createFilteredRowModel(),
  sortedRowModel: createSortedRowModel(),
});

/** `rows` are sorted and searched here. Give none if the kernel does that. */
export function arrange(table: Table, columns: Column[], rows: TableRow[], query: Query) {
  const byId = new Map(columns.map((column) => [String(column.key), column]));
  const compare = (column: Column, one: TableRow, other: TableRow) => {
    if (column.key === "label") return one.index - other.index;
    const [first, second] = [cellAt(table, one, column), cellAt(table, other, column)];
    if (column.isData) return compareCells(first, second);
    return first.plain.localeCompare(second.plain, "en", { numeric: true });
  };
  const atFault = columns.filter((column) => column.atFault).slice(0, MOST_PINNED);
  const model = constructTable({
    features,
    data: rows,
    columns: columns.map((column) => ({
      id: String(column.key),
      size: column.width,
      accessorFn: (row: TableRow) => {
        const { kind, plain } = cellAt(table, row, column);
        return kind === "null" ? "null none" : plain.toLowerCase();
      },
      sortFn: (one: { original: TableRow }, other: { original: TableRow }) =>
        compare(column, one.original, other.original),
    })),
    globalFilterFn: (row, id, text: string) => row.getValue<string>(id).includes(text),
    initialState: {
      columnPinning: { start: ["label", ...atFault.map(({ key }) => String(key))], end: [] },
      globalFilter: query.search.toLowerCase(),
      sorting: byId.has(String(query.sortedBy))
        ? [{ id: String(query.sortedBy), desc: query.descending }]
        : [],
    },
  });
  const own = ({ id }: { id: string }) => byId.get(id) ?? [];
  return {
    pinned: model.getStartLeafColumns().flatMap(own),
    scrolling: model.getCenterLeafColumns().flatMap(own),
    pinnedWidth: model.getStartTotalSize(),
    width: model.getTotalSize(),
    rows: model.getRowModel().rows.map((row) => row.original),
  };
}
