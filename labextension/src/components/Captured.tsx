import type { GroupView, MemberView } from "../view";
import { ChainedError } from "./ChainedError";
import { ErrorMessage } from "./ErrorMessage";
import { Frames } from "./Frames";
import { FailingExpression } from "./fixing/FailingExpression";
import { isInGrid } from "./Members";
import { Remark } from "./Remark";
import { Section } from "./Section";
import { ValueTree } from "./ValueTree";

const ROW = { title: "Row", note: "all of its columns" };
const KEY = { title: "Key", note: "of the group that was aggregated" };

/** A checkpoint as the executor saw it: its error and its frames. */
export function Captured({ group, member }: { group: GroupView; member: MemberView }) {
  const hit = group.kind === "breakpoint";
  const row = member.row?.name === "key" ? KEY : ROW;
  // Spark's own failure has only the line that defined a step, where no Python of a task ran.
  const isStep = group.stack.length === 1 && member.locals[0]?.length === 0;
  return (
    <>
      {!hit && <ErrorMessage errorType={group.errorType} message={member.message} />}
      {group.expression && <FailingExpression group={group} expression={group.expression} />}
      {group.values && (
        <Remark icon="grid" label="Bad values">
          <code>{group.values}</code>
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
        group={group.expression || (isStep && member.position === "") ? undefined : group.id}
        stack={group.stack}
        locals={member.remark || isStep ? null : member.locals}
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
          <ValueTree
            label={row.title}
            values={[member.row]}
            expanded={!isInGrid(group, member.row)}
          />
        </Section>
      )}
      {member.chain.map((error, position) => (
        <ChainedError key={position} error={error} />
      ))}
    </>
  );
}
