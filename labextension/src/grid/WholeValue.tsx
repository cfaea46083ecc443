import { useEffect, useState } from "preact/hooks";
import { Button } from "../components/Button";
import { CellText } from "./CellText";
import { readCell } from "./cells";
import type { Column } from "./columns";

interface Props {
  column: Column;
  text: string;
  /** Asks the kernel for a value that was cut. */
  fetch: (() => Promise<string | null>) | null;
  onClose: () => void;
}

export function WholeValue({ column, text, fetch, onClose }: Props) {
  const [whole, setWhole] = useState<string | null>(null);
  const isCut = readCell(text).isCut;
  useEffect(() => {
    if (isCut) fetch?.().then(setWhole, () => {});
  }, []);
  const shown = whole ?? text;
  const cell = readCell(shown);
  const size = `${[...cell.plain].length.toLocaleString("en")} characters`;
  const note = cell.kind !== "string" ? "" : cell.isCut ? `the first ${size}` : size;
  return (
    <div class="spa-datagrid-whole" role="region" aria-label="Whole value">
      <div>
        <strong>{column.name}</strong> <span class="spa-note spa-grow">{note}</span>
        <Button icon="close" title="Close the value" onClick={onClose} />
      </div>
      <code>{column.isData ? <CellText text={shown} /> : shown}</code>
    </div>
  );
}
