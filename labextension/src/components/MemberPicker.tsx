import { useChoice } from "../choice";
import type { Select } from "../host";
import type { GroupView, MemberView } from "../view";
import { Button } from "./Button";

interface Props {
  group: GroupView;
  member: MemberView;
  select: Select;
}

const NOUNS = { failure: "failure", ignored: "record", breakpoint: "hit", watchpoint: "hit" };

export function MemberPicker({ group, member, select }: Props) {
  const { members } = group;
  const [shown, wish] = useChoice(member.id, members);
  const at = members.findIndex(({ id }) => id === shown);
  if (members.length < 2 || at < 0) return <span class="spa-grow spa-note">{member.position}</span>;
  const noun = NOUNS[group.kind];
  const go = (position: number) => {
    const target = members[position];
    if (!target) return;
    wish(target.id);
    select(group.id, target.id);
  };
  return (
    <div class="spa-picker">
      <Button
        icon="left"
        title={`Previous ${noun}`}
        disabled={at === 0}
        onClick={() => go(at - 1)}
      />
      <Button
        icon="right"
        title={`Next ${noun}`}
        disabled={at === members.length - 1}
        onClick={() => go(at + 1)}
      />
      <span class="spa-note">
        {at + 1} of {group.count > members.length && "the first "}
        {members.length}
      </span>
      <span class="spa-note spa-cut">{members[at]?.position}</span>
    </div>
  );
}
