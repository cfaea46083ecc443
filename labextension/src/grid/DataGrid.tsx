/** The one table in which records are shown. It draws only the rows and columns that are in view. */
import type { ComponentChildren } from "preact";
import { useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useAsking } from "../asking";
import { ActivityBar } from "../components/ActivityBar";
import { KernelContext } from "../host";
import type { Table, TableRow } from "../view";
import { type Cell, readCell } from "./cells";
import { arrange, type Column, cellAt, columnsOf, type Query, textAt, UNSORTED } from "./columns";
import { asCsv, download } from "./csv";
import { GridBar } from "./GridBar";
import { type Drawn, GridRow, Headings } from "./GridRow";
import { usePages } from "./pages";
import { useVisible } from "./virtual";
import { WholeValue } from "./WholeValue";

export interface Picked {
  row: TableRow;
  column: Column;
  cell: Cell;
}

interface Props {
  label: string;
  /** The first page. */
  table: Table;
  /** The name by which the kernel knows the whole table, if it has it. */
  source?: string;
  /** Whether the kernel's first page may have more than `table`, and is to be fetched at once. */
  isSample?: boolean;
  /** Whether the marked row is a hit, rather than a failure. */
  hit?: boolean;
  /** The record that a replay is on. */
  replaying?: number;
  /** The chosen row's id or, if it has none, its index. */
  chosen?: string | number;
  /** Where that row is in the unsorted table, which may be beyond the first page. */
  chosenAt?: number;
  onChoose?: (row: TableRow) => void;
  /** On a click or Enter; the arrow keys only choose. */
  onActivate?: (row: TableRow) => void;
  /** What goes beneath the rows, for the cell that the user is on. */
  beneath?: (picked: Picked | null) => ComponentChildren;
}

// `grid.css` has the same.
const ROW = 22;
const HEAD = 38;
const PAGE = 9;
const HEADINGS = -1;

export function DataGrid(props: Props) {
  const { label, table: first, chosen, onChoose, onActivate } = props;
  const kernel = useContext(KernelContext);
  const box = useRef<HTMLDivElement>(null);
  const [id] = useState(() => `spa-cell-${Math.random().toString(36).slice(2)}`);
  const [query, setQuery] = useState(UNSORTED);
  const [active, setActive] = useState<{ row: number; column: number } | null>(null);
  const [isOpen, setOpen] = useState(false);
  const { activity, follow } = useAsking();
  const [saved, setSaved] = useState(0);

  // The first page serves until the user goes beyond it. A running cell lets no question through.
  const pages = usePages(
    kernel && !kernel.running ? kernel.ask : undefined,
    props.source,
    first,
    query,
  );
  const total = first.total ?? first.rows.length;
  const isPartial = pages !== null && (total > first.rows.length || Boolean(props.isSample));
  const [isBeyond, setBeyond] = useState(props.isSample ?? false);
  const remote = isPartial && (isBeyond || query !== UNSORTED) ? pages : null;
  const answered = useRef<Table | null>(null);
  answered.current = remote ? (remote.latest ?? answered.current) : null;
  const table = answered.current ?? first;

  const widest = useRef(new Map<string, number>());
  const layout = useMemo(() => {
    const columns = columnsOf(
      table,
      table === first ? first.rows : [...table.rows, ...first.rows.slice(0, 1)],
    );
    for (const column of columns) {
      const key = `${column.key} ${column.name}`;
      column.width = Math.max(column.width, widest.current.get(key) ?? 0);
      widest.current.set(key, column.width);
    }
    const arranged = arrange(table, columns, remote ? [] : first.rows, query);
    const all = [...arranged.pinned, ...arranged.scrolling];
    return { ...arranged, all, widths: arranged.scrolling.map(({ width }) => width) };
  }, [table, first, remote, query]);
  const { pinned, scrolling, all } = layout;

  const standsIn = remote && !remote.latest && query === UNSORTED;
  const reachable = standsIn && remote.refusal ? first.rows.length : (table.reachable ?? total);
  const count = remote ? reachable : isPartial ? total : layout.rows.length;
  const rowAt = (at: number) =>
    !remote ? layout.rows[at] : standsIn ? first.rows[at] : remote.at(at);
  const across = {
    count: scrolling.length,
    sizes: layout.widths,
    paddingStart: layout.pinnedWidth,
  };
  const columns = useVisible(box, { ...across, horizontal: true, overscan: 2 });
  const down = { count, sizes: ROW, paddingStart: HEAD };
  const rows = useVisible(box, { ...down, horizontal: false, overscan: 8 });
  useEffect(() => {
    const edge = ((box.current?.scrollTop ?? 0) + (box.current?.clientHeight ?? 0) - HEAD) / ROW;
    if (remote) remote.want(rows.map(({ index }) => index));
    else if (isPartial && edge > first.rows.length) setBeyond(true);
  });

  const reveal = (row: number, column: number, isCentred = false) => {
    const view = box.current;
    if (!view) return;
    const room = view.clientHeight - HEAD - ROW;
    if (isCentred) view.scrollTop = ROW * Math.round(row - room / ROW / 2);
    else if (row >= 0) view.scrollTop = between(row * ROW - room, view.scrollTop, row * ROW);
    if (isCentred) return;
    const start = all.slice(0, column).reduce((sum, { width }) => sum + width, 0);
    const stuck = [...view.querySelectorAll<HTMLElement>("[role=columnheader][data-pinned]")]
      .filter((cell) => getComputedStyle(cell).position === "sticky")
      .reduce((sum, cell) => sum + cell.offsetWidth, 0);
    const end = start + (all[column]?.width ?? 0) - view.clientWidth;
    if (column >= pinned.length) view.scrollLeft = between(end, view.scrollLeft, start - stuck);
    else if (column === 0) view.scrollLeft = 0;
  };

  const isChosen = (row?: TableRow) => row !== undefined && (row.id ?? row.index) === chosen;
  const shownAt = remote ? -1 : layout.rows.findIndex(isChosen);
  const chosenAt = shownAt < 0 && pages && query === UNSORTED ? (props.chosenAt ?? -1) : shownAt;
  const hasSize = rows.length > 0;
  // A widget is drawn before it is put on the page, and has no size until then.
  useLayoutEffect(() => {
    if (chosenAt < 0 || (active && isChosen(rowAt(active.row)))) return;
    reveal(chosenAt, 0, true);
    if (active) setActive({ ...active, row: chosenAt });
  }, [chosen, hasSize]);

  const here = active ?? { row: Math.max(chosenAt, 0), column: Math.min(1, all.length - 1) };
  const [row, column] = [rowAt(here.row), all[here.column]];
  const ask = (change: Partial<Query>) => {
    const next = { ...query, ...change };
    if (JSON.stringify(next) === JSON.stringify(query)) return;
    setQuery(JSON.stringify(next) === JSON.stringify(UNSORTED) ? UNSORTED : next);
    setOpen(false);
    if (active && active.row !== HEADINGS) setActive(null);
    box.current?.scrollTo({ top: 0 });
  };
  const sort = ({ key }: Column) => {
    if (key !== query.sortedBy) ask({ sortedBy: key, descending: false });
    else ask(query.descending ? { sortedBy: "label", descending: false } : { descending: true });
  };
  const go = (to: number, column: number) => {
    const next = {
      row: between(HEADINGS, to, count - 1),
      column: between(0, column, all.length - 1),
    };
    setActive(next);
    reveal(next.row, next.column);
    const reached = rowAt(next.row);
    awaited.current = reached ? null : next.row;
    if (reached && !isChosen(reached)) onChoose?.(reached);
    return reached;
  };
  // A row that the keys reached before its page came is chosen when that has.
  const awaited = useRef<number | null>(null);
  useEffect(() => {
    if (!row || !active || awaited.current !== active.row) return;
    awaited.current = null;
    onChoose?.(row);
  });

  const onKeyDown = (event: KeyboardEvent) => {
    const far = event.ctrlKey || event.metaKey ? Number.POSITIVE_INFINITY : 1;
    const moves: Record<string, [number, number]> = {
      ArrowUp: [here.row - 1, here.column],
      ArrowDown: [here.row + 1, here.column],
      ArrowLeft: [here.row, here.column - far],
      ArrowRight: [here.row, here.column + far],
      PageUp: [Math.max(here.row - PAGE, 0), here.column],
      PageDown: [here.row + PAGE, here.column],
      Home: [0, here.column],
      End: [count - 1, here.column],
    };
    const move = moves[event.key];
    if (move) go(...move);
    else if (event.key === "Escape" && isOpen) setOpen(false);
    else if (event.key !== "Enter" && event.key !== " ") return;
    else if (here.row === HEADINGS && column) sort(column);
    else if (event.key === "Enter" && onActivate && row) onActivate(row);
    else setOpen(!isOpen);
    event.preventDefault();
    event.stopPropagation();
  };

  const save = () =>
    follow("Fetching the rows…", async () => {
      const isCut = first.rows.some(({ cells }) => cells.some((text) => readCell(text).isCut));
      const whole = pages && (isPartial || isCut) ? await pages.all(setSaved) : null;
      const own = whole
        ? columnsOf(whole, whole.rows.slice(0, 1000))
        : columnsOf(first, first.rows);
      download(label, asCsv(whole ?? first, own, whole?.rows ?? layout.rows));
      setSaved(0);
      return null;
    });

  const drawn: Drawn = [
    ...pinned.map((column, position) => ({ column, position, gap: 0 })),
    ...columns.flatMap(({ index, start }, at) => {
      const [column, gap] = [scrolling[index], at ? 0 : start - layout.pinnedWidth];
      return column ? { column, position: pinned.length + index, gap } : [];
    }),
  ];
  const line = (at: number) => ({ drawn, id, active: at === here.row ? here.column : null });
  const text = row && column && (textAt(table, row, column.key) ?? row.cells[0]);
  const fetchWhole = async () => {
    // Spark may give a step's rows in another order than the first page had.
    setBeyond(true);
    const page = await pages?.fetch(here.row, 1, true);
    const whole = page?.rows[0];
    return page && whole && column
      ? (textAt(page, whole, column.key) ?? whole.cells[0] ?? null)
      : null;
  };
  const status =
    remote && !remote.latest && !remote.refusal
      ? "Asking the kernel…"
      : counts(
          count,
          remote ? (table.total ?? count) : total,
          query,
          remote || isPartial ? null : first,
        );
  return (
    <div class="spa-datagrid">
      <GridBar
        label={label}
        status={
          status +
          (table.omittedColumns
            ? `; ${number(table.omittedColumns)} more columns were not kept`
            : "")
        }
        columns={all}
        isRemote={isPartial}
        onSearch={(search) => ask({ search })}
        onColumn={(position) => go(here.row, position)}
        onDownload={save}
      />
      <div
        ref={box}
        class="spa-datagrid-box"
        style={{ "--spa-label": `${pinned[0]?.width}px` }}
        role="grid"
        aria-label={label}
        aria-rowcount={count + 1}
        aria-colcount={all.length}
        aria-activedescendant={id}
        tabIndex={0}
        onKeyDown={onKeyDown}
      >
        <div style={{ width: `${layout.width}px`, height: `${HEAD + count * ROW}px` }}>
          <Headings
            {...line(HEADINGS)}
            query={query}
            onPick={(position) => {
              setActive({ row: HEADINGS, column: position });
              if (all[position]) sort(all[position]);
            }}
          />
          {rows.map(({ index, start }) => (
            <GridRow
              key={index}
              {...line(index)}
              table={table}
              row={rowAt(index)}
              position={index}
              top={start}
              isChosen={isChosen(rowAt(index))}
              isReplaying={props.replaying !== undefined && rowAt(index)?.index === props.replaying}
              hit={props.hit ?? false}
              onPick={(position, element) => {
                const reached = go(index, position);
                setOpen(element.scrollWidth > element.clientWidth);
                if (reached) onActivate?.(reached);
              }}
            />
          ))}
        </div>
      </div>
      <ActivityBar
        activity={
          remote?.refusal
            ? { text: remote.refusal, busy: false, failed: true }
            : activity?.busy && saved
              ? { ...activity, text: `Fetched ${number(saved)} rows…` }
              : activity
        }
      />
      {isOpen && column && typeof text === "string" && (
        <WholeValue
          key={`${here.row} ${here.column} ${text}`}
          column={column}
          text={text}
          fetch={pages && fetchWhole}
          onClose={() => {
            setOpen(false);
            box.current?.focus();
          }}
        />
      )}
      {props.beneath?.(
        active && row && column ? { row, column, cell: cellAt(table, row, column) } : null,
      )}
    </div>
  );
}

function between(least: number, value: number, most: number): number {
  return Math.min(Math.max(least, value), most);
}

function number(count: number): string {
  return count.toLocaleString("en");
}

/** `kept` is all that there is to show, if no kernel has the rest. */
function counts(shown: number, total: number, { search }: Query, kept: Table | null): string {
  const rows = (count: number) => `${number(count)} row${count === 1 ? "" : "s"}`;
  if (!kept) {
    const all = `${rows(total)}${search && " found"}`;
    return shown < total ? `The first ${number(shown)} of ${all}` : all;
  }
  const { length } = kept.rows;
  const all =
    length < total
      ? `${number(length)} of ${rows(total)}; ${number(total - length)} left out`
      : rows(total);
  return search ? `${number(shown)} found in ${all}` : all;
}
