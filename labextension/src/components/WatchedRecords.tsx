import { useChoice } from "../choice";
import type { Select } from "../host";
import type { GroupView, MemberView } from "../view";
import { Section } from "./Section";
import { ValueTree } from "./ValueTree";
import { WindowTable } from "./WindowTable";

interface Props {
  group: GroupView;
  table: NonNullable<GroupView["table"]>;
  member: MemberView;
  select: Select;
}

/** The records that a watchpoint matched. */
export function WatchedRecords({ group, table, member, select }: Props) {
  const { members } = group;
  const [shown, wish] = useChoice(member.id, members);
  const choose = (position: number) => {
    const target = members[position];
    if (!target) return;
    wish(target.id);
    select(group.id, target.id);
  };
  const record = member.window.find(({ failing }) => failing);
  const note = group.count > members.length ? `the first ${members.length}` : undefined;
  return (
    <Section title="Records" note={note}>
      <WindowTable
        label="Records that matched"
        columns={table.columns}
        rows={table.rows}
        chosen={members.findIndex(({ id }) => id === shown)}
        onChoose={choose}
      />
      {record && (
        <div class="spa-record">
          <ValueTree key={member.id} label="Chosen record" values={[record.value]} expanded />
        </div>
      )}
    </Section>
  );
}
