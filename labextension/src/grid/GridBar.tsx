import { useEffect, useState } from "preact/hooks";
import { Button } from "../components/Button";
import type { Column } from "./columns";

interface Props {
  label: string;
  status: string;
  columns: Column[];
  /** Whether a search takes a round trip, and so waits for a pause in the typing. */
  isRemote: boolean;
  onSearch: (text: string) => void;
  onColumn: (position: number) => void;
  onDownload: () => void;
}

const FEW_COLUMNS = 12;
const PAUSE_MS = 350;

export function GridBar(props: Props) {
  const { label, status, columns, isRemote, onSearch, onColumn, onDownload } = props;
  const [text, setText] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => onSearch(text), isRemote ? PAUSE_MS : 0);
    return () => clearTimeout(timer);
  }, [text]);
  return (
    <div class="spa-datagrid-bar">
      <input
        class="spa-field"
        type="search"
        placeholder="Search"
        aria-label={`Search: ${label}`}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <span class="spa-note spa-grow" aria-live="polite">
        {status}
      </span>
      {columns.length > FEW_COLUMNS && (
        <select
          class="spa-field"
          aria-label="Go to column"
          onChange={(event) => onColumn(event.currentTarget.selectedIndex)}
        >
          {columns.map(({ key, name }) => (
            <option key={key}>{key === "label" ? "Go to column…" : name}</option>
          ))}
        </select>
      )}
      <Button
        icon="fetch"
        title="Download these rows, with secrets masked and formulas made harmless"
        onClick={onDownload}
      >
        CSV
      </Button>
    </div>
  );
}
