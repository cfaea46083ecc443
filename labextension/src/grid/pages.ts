/** The rows of a table that the kernel holds, fetched a page at a time. */
import { useMemo, useState } from "preact/hooks";
import type { Ask } from "../host";
import type { Table, TableRow } from "../view";
import type { Query } from "./columns";

const MOST_CELLS = 4000;

export class Pages {
  /** The latest page, whose columns and totals hold for all. */
  latest: Table | null = null;
  refusal: string | null = null;
  private readonly rows = new Map<number, TableRow>();
  private readonly size: number;
  private wanted: number[] = [];
  private isAsking = false;

  constructor(
    private readonly ask: Ask,
    private readonly table: string,
    private readonly query: Query,
    columns: number,
    private readonly changed: () => void,
  ) {
    this.size = Math.max(20, Math.min(100, Math.floor(MOST_CELLS / (columns || 1))));
  }

  at(position: number): TableRow | undefined {
    return this.rows.get(position);
  }

  /** One question at a time, so that the pages that were only scrolled past are never asked for. */
  want(positions: number[]): void {
    this.wanted = positions;
    const count = this.latest?.reachable ?? Number.POSITIVE_INFINITY;
    const lacking = positions.find((at) => at < count && !this.rows.has(at));
    const position = lacking ?? (this.latest ? undefined : 0);
    if (position === undefined || this.isAsking || this.refusal) return;
    const start = position - (position % this.size);
    this.isAsking = true;
    this.fetch(start, this.size, false)
      .then((page) => {
        this.latest = page;
        for (const [at, row] of page.rows.entries()) this.rows.set(start + at, row);
      })
      .catch((error: Error) => {
        this.refusal = error.message;
      })
      .finally(() => {
        this.isAsking = false;
        this.changed();
        this.want(this.wanted);
      });
  }

  /** With `whole`, long values come uncut. */
  fetch(start: number, count: number, whole: boolean): Promise<Table> {
    return this.ask("table_page", { table: this.table, ...this.query, start, count, whole });
  }

  /** Every row, uncut. */
  async all(progress: (rows: number) => void): Promise<Table> {
    const table = await this.fetch(0, this.size, true);
    while (table.rows.length < (table.reachable ?? 0)) {
      progress(table.rows.length);
      const { rows } = await this.fetch(table.rows.length, 10 * this.size, true);
      if (rows.length === 0) break;
      table.rows.push(...rows);
    }
    return table;
  }
}

/** Null if there is no kernel to ask. It starts afresh with each query, and each new first page. */
export function usePages(
  ask: Ask | undefined,
  name: string | undefined,
  first: Table,
  query: Query,
) {
  const [, redraw] = useState({});
  return useMemo(
    () =>
      ask && name ? new Pages(ask, name, query, first.columns.length, () => redraw({})) : null,
    [ask, name, first, query],
  );
}
