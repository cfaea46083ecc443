import type { GroupView, MemberView } from "../view";
import { ChainedError } from "./ChainedError";
import { ErrorMessage } from "./ErrorMessage";
import { Frames } from "./Frames";
import { Remark } from "./Remark";
import { Section } from "./Section";
import { ValueTree } from "./ValueTree";

const ROW = { title: "Row", note: "all of its columns" };
const KEY = { title: "Key", note: "of the group that was aggregated" };

/** A checkpoint as the executor saw it: its error and its frames. */
export function Captured({ group, member }: { group: GroupView; member: MemberView }) {
  const hit = group.kind === "breakpoint";
  const row = member.row?.name === "key" ? KEY : ROW;
  return (
    <>
      {!hit && <ErrorMessage errorType={group.errorType} message={member.message} />}
      {group.expression && (
        <Remark icon="error" label="Failing expression">
          Failing expression: <code>{group.expression}</code>
        </Remark>
      )}
      {group.hint && (
        <Remark icon="hint" label="Hint">
          {group.hint}
        </Remark>
      )}
      {member.remark && (
        <Remark icon="hint" label="What was kept">
          {member.remark}
        </Remark>
      )}
      <Frames
        group={group.id}
        stack={group.stack}
        locals={member.remark ? null : member.locals}
        focus={group.focus}
      />
      {member.arguments.length > 0 && (
        <Section
          title="Arguments"
          note={`what the ${hit ? "" : "failing "}function was given`}
          folded={group.stack.some((frame) => !frame.library)}
        >
          <ValueTree label="Arguments" values={member.arguments} />
        </Section>
      )}
      {member.row && (
        <Section {...row}>
          <ValueTree label={row.title} values={[member.row]} expanded />
        </Section>
      )}
      {member.chain.map((error, position) => (
        <ChainedError key={position} error={error} />
      ))}
    </>
  );
}
