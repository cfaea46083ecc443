import { useContext, useState } from "preact/hooks";
import { KernelContext } from "../host";
import type { Frame, ValueNode } from "../view";
import { Button } from "./Button";
import { Section } from "./Section";
import { Source } from "./Source";
import { Stack } from "./Stack";
import { ValueTree } from "./ValueTree";

interface Props {
  /** The group whose own stack this is. Only such frames can be edited. */
  group?: string;
  stack: Frame[];
  /** Null if none were kept. */
  locals: ValueNode[][] | null;
  /** The depth to show first; by default the innermost. */
  focus: number | null;
}

/** A stack, with the source and the locals of the frame chosen in it. */
export function Frames({ group, stack, locals, focus }: Props) {
  const edit = useContext(KernelContext)?.edit;
  const [chosen, choose] = useState<number | null>(null);
  const depth = Math.min(chosen ?? focus ?? stack.length, stack.length - 1);
  const frame = stack[depth];
  if (!frame) return null;
  const values = locals?.[depth] ?? [];
  const start = frame.lines[0]?.number;
  const editButton = edit && group && start !== undefined && !frame.library && (
    <Button
      icon="edit"
      title={`Change ${frame.function}, to resume with it`}
      onClick={() => edit({ group, depth, file: frame.file, function: frame.function, start })}
    >
      Edit
    </Button>
  );
  return (
    <>
      <Section title="Call stack" note={frame.where} tools={editButton}>
        <div class="spa-frames">
          <Stack stack={stack} depth={depth} onChoose={choose} />
          <Source key={depth} place={frame} lines={frame.lines} />
        </div>
      </Section>
      {locals && (
        <Section title="Locals" note={frame.function}>
          {values.length > 0 ? (
            <ValueTree
              key={depth}
              label="Locals"
              values={values}
              marked={frame.varying}
              mark="varies"
            />
          ) : (
            <div class="spa-empty">No locals were captured in this frame.</div>
          )}
        </Section>
      )}
    </>
  );
}
