import { useChoice } from "../choice";
import type { Select } from "../host";
import type { GroupListName, GroupSummary, RunView } from "../view";
import { FindAll } from "./FindAll";
import { ListBox } from "./ListBox";
import { LossBars } from "./LossBars";
import { Section } from "./Section";

const LABELS = {
  failures: "Failure groups",
  hits: "Breakpoints and watchpoints that were hit",
  ignored: "Causes of ignored records",
};

interface Props {
  run: RunView;
  groups: GroupSummary[];
  chosen: string | null;
  select: Select;
}

/** Failures, hits and ignored records. The three lists share one choice. */
export function Groups({ run, groups, chosen, select }: Props) {
  const [shown, wish] = useChoice(chosen, groups);
  const choose = (id: string) => {
    if (id === shown) return;
    wish(id);
    select(id, null);
  };
  const has = (name: GroupListName) => groups.some(({ list }) => list === name);
  const list = (name: GroupListName) => (
    <div>
      <ListBox
        label={LABELS[name]}
        class="spa-groups"
        options={groups.filter(({ list }) => list === name).map(optionOf)}
        chosen={shown}
        onChoose={choose}
      />
      {run.unlistedGroups[name] > 0 && (
        <div class="spa-empty">Smaller groups not listed: {run.unlistedGroups[name]}</div>
      )}
    </div>
  );
  return (
    <>
      {has("failures") && (
        <div>
          <div class="spa-bar">
            <span class="spa-tally">{run.tally}</span>
            {run.canFindAll && <FindAll repeatsSideEffects={run.repeatsSideEffects} />}
          </div>
          {/* A lone group's line would say again what stands above and below it. */}
          {groups.length > 1 && list("failures")}
        </div>
      )}
      {(has("ignored") || run.losses.length > 0) && (
        <Section title="Ignored" note={run.ignoredTally}>
          <LossBars bars={run.losses} unlisted={run.unlistedLosses} />
          {has("ignored") && list("ignored")}
        </Section>
      )}
      {/* Last, and so next to the open hit: ignored records open only when asked. */}
      {has("hits") && (
        <Section title="Hits" note={run.hitTally}>
          {list("hits")}
        </Section>
      )}
    </>
  );
}

function optionOf(group: GroupSummary) {
  return {
    key: group.id,
    title: group.message,
    content: (
      <>
        <strong>{group.errorType}</strong>
        <span class="spa-note spa-cut spa-group-message">{group.message}</span>
        <span class="spa-cut spa-group-where">{group.where}</span>
        {group.distinction && (
          <span class="spa-note spa-cut spa-group-distinction">{group.distinction}</span>
        )}
        <span class="spa-count">{group.count}</span>
      </>
    ),
  };
}
