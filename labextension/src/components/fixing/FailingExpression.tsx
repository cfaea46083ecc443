import { useContext } from "preact/hooks";
import { useAsking } from "../../asking";
import { KernelContext } from "../../host";
import type { GroupView } from "../../view";
import { ActivityBar } from "../ActivityBar";
import { Button } from "../Button";
import { Remark } from "../Remark";

/** The expression of an error inside the JVM, with the ways to mend it. */
export function FailingExpression({ group, expression }: { group: GroupView; expression: string }) {
  const kernel = useContext(KernelContext);
  const { activity, follow } = useAsking();
  const edit = group.kind === "failure" && kernel?.editsExpressions && kernel.edit;
  const target = { group: group.id, depth: 0, file: group.id, function: expression, start: 0 };
  const takeReplacement = () =>
    follow("Applying…", async () => {
      await kernel?.ask("use_replacement", { group: group.id });
      kernel?.send("try_fix", {});
      return null;
    });
  return (
    <>
      <Remark icon="error" label="Failing expression">
        Failing expression: <code>{expression}</code>{" "}
        {edit && (
          <Button
            icon="edit"
            title="Change the expression, to resume with it"
            onClick={() => edit(target)}
          >
            Edit
          </Button>
        )}{" "}
        {edit && group.replacement && (
          <Button
            icon="hint"
            title="Put this in its place, and try it on the captured rows"
            disabled={kernel.busy || kernel.running}
            onClick={takeReplacement}
          >
            Use <code>{group.replacement}</code>
          </Button>
        )}
      </Remark>
      <ActivityBar activity={activity} />
    </>
  );
}
