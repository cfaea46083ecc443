import { useChoice } from "../choice";
import type { Select } from "../host";
import type { GroupSummary, RunView } from "../view";
import { FindAll } from "./FindAll";
import { ListBox } from "./ListBox";

interface Props {
  run: RunView;
  groups: GroupSummary[];
  chosen: string;
  select: Select;
}

export function Groups({ run, groups, chosen, select }: Props) {
  const [shown, wish] = useChoice(chosen, groups);
  const choose = (id: string) => {
    if (id === shown) return;
    wish(id);
    select(id, null);
  };
  const options = groups.map((group) => ({
    key: group.id,
    title: group.message,
    content: (
      <>
        <strong>{group.errorType}</strong>
        <span class="spa-note spa-cut spa-group-message">{group.message}</span>
        <span class="spa-cut spa-group-where">{group.where}</span>
        <span class="spa-count">{group.count}</span>
      </>
    ),
  }));
  return (
    <div>
      <div class="spa-bar">
        <span class="spa-tally">{run.tally}</span>
        {run.canFindAll && <FindAll repeatsSideEffects={run.repeatsSideEffects} />}
      </div>
      <ListBox
        label="Failure groups"
        class="spa-groups"
        options={options}
        chosen={shown}
        onChoose={choose}
      />
      {run.unlistedGroups > 0 && (
        <div class="spa-empty">Smaller groups not listed: {run.unlistedGroups}</div>
      )}
    </div>
  );
}
