import { useContext, useEffect, useMemo, useRef, useState } from "preact/hooks";
import { useChoice } from "../choice";
import { DataGrid } from "../grid/DataGrid";
import { KernelContext, type Select } from "../host";
import type { GroupView, MemberView, Table, TableRow, ValueNode } from "../view";
import { Section } from "./Section";

interface Props {
  group: GroupView;
  member: MemberView;
  select: Select;
}

const FEW_COLUMNS = 8;

/** A group's records: what Find all found, the rejects of one cause, or a breakpoint's hits. */
export function Members({ group, member, select }: Props) {
  const { members } = group;
  const [shown, wish] = useChoice(member.id, members);
  const table = useMemo(() => tableOfGroup(group), [group]);
  const isWatch = group.kind === "watchpoint";
  const isShown = isWatch || (table.total ?? 0) > 1 || Boolean(table.atFault?.length);
  const kernel = useContext(KernelContext);
  const ask = kernel && !kernel.running ? kernel.ask : null;
  useEffect(() => {
    // Python's types stand in for those that do not come.
    if (isShown && group.lacksTypes) ask?.("name_types", { group: group.id }).catch(() => {});
  }, [group, ask]);

  // A row that is no member gets a checkpoint once it is chosen. Until then it has only an index.
  const [bare, setBare] = useState<{ index: number; id?: string; refusal?: string } | null>(null);
  const latest = useRef<TableRow | null>(null);
  useEffect(() => setBare((old) => (old?.id && old.id !== member.id ? null : old)), [member.id]);
  if (!isShown) return null;
  const isMember = (id?: string) => members.some((each) => each.id === id);
  const choose = async (row: TableRow) => {
    latest.current = row;
    if (row.id && isMember(row.id)) {
      setBare(null);
      wish(row.id);
      select(group.id, row.id);
    } else if (ask) {
      const { index } = row;
      setBare({ index });
      const opened = await ask("open_record", { group: group.id, index }).then(
        ({ id }) => ({ index, id, refusal: undefined }),
        (error: Error) => ({ index, id: undefined, refusal: error.message }),
      );
      if (latest.current !== row) return;
      setBare(opened);
      if (opened.id) select(group.id, opened.id);
    }
  };
  return (
    <Section title="Records" note={members.length > 1 ? "choose one to open it" : undefined}>
      <DataGrid
        label={isWatch ? "Records that matched" : "Records of this group"}
        table={table}
        source={`group ${group.id}`}
        chosen={bare?.index ?? shown}
        chosenAt={members.findIndex(({ id }) => id === shown)}
        onChoose={choose}
        beneath={(picked) =>
          picked &&
          (ask ? bare?.refusal : !isMember(picked.row.id)) && (
            <div class="spa-empty">
              {bare?.refusal ?? "Only this record's values were kept."} What follows is of{" "}
              {member.position}.
            </div>
          )
        }
      />
    </Section>
  );
}

/** Whether the grid shows the member's wide row, whose tree would only push the rest out of view. */
export function isInGrid({ table }: GroupView, row?: ValueNode | null): boolean {
  const width = row?.size ?? 0;
  const isShown = (table?.total ?? 0) > 1 || Boolean(table?.atFault?.length);
  return isShown && width > FEW_COLUMNS && table?.columns.length === width;
}

/** An older notebook has a table only for a watchpoint, whose rows are in the members' order. */
function tableOfGroup({ table, members, count }: GroupView): Table {
  if (table?.total !== undefined) return table;
  const listed = members.map(({ position, record }, index) => ({
    index,
    label: position || String(index + 1),
    cells: [record ?? ""],
  }));
  const rows = (table?.rows ?? listed).map((row) => ({ ...row, id: members[row.index]?.id }));
  const isOfRecords = members.length > 1 || members.some(({ record }) => record);
  return { columns: table?.columns ?? [], rows, total: isOfRecords ? count : 0 };
}
