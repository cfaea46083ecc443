import type { Select } from "../host";
import type { GroupView, MemberView } from "../view";
import { ChainedError } from "./ChainedError";
import { ErrorMessage } from "./ErrorMessage";
import { Frames } from "./Frames";
import { Icon } from "./Icon";
import { Locate } from "./Locate";
import { MemberPicker } from "./MemberPicker";
import { Section } from "./Section";
import { ValueTree } from "./ValueTree";
import { Window } from "./Window";

interface Props {
  group: GroupView;
  member: MemberView;
  select: Select;
}

/** One failure: its error, its frames and its window, a section each. */
export function Checkpoint({ group, member, select }: Props) {
  return (
    <div class="spa-checkpoint">
      <div class="spa-bar">
        <MemberPicker group={group} member={member} select={select} />
        <Locate member={member} />
      </div>
      <ErrorMessage errorType={group.errorType} message={member.message} />
      {group.hint && (
        <div class="spa-remark" role="note" aria-label="Hint">
          <Icon name="hint" />
          <span>{group.hint}</span>
        </div>
      )}
      <Frames stack={group.stack} locals={member.locals} focus={group.focus} />
      {member.arguments.length > 0 && (
        <Section
          title="Arguments"
          note="what the failing function was given"
          folded={group.stack.some((frame) => !frame.library)}
        >
          <ValueTree label="Arguments" values={member.arguments} />
        </Section>
      )}
      {member.chain.map((error, position) => (
        <ChainedError key={position} error={error} />
      ))}
      <Window member={member} />
    </div>
  );
}
