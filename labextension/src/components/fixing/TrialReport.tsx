import { useContext } from "preact/hooks";
import type { Trial, TriedList } from "../../fix";
import { KernelContext } from "../../host";
import { Button } from "../Button";
import { Icon } from "../Icon";
import { Remark } from "../Remark";

export function TrialReport({ trial, onKeep }: { trial: Trial; onKeep: () => void }) {
  const kernel = useContext(KernelContext);
  const { cured, stillFailing, changed } = trial;
  const clean = cured.count > 0 && stillFailing.count + changed.count === 0;
  return (
    <div class="spa-trial" role="group" aria-label="Trial">
      <div class="spa-bar">
        <Icon name={clean ? "done" : "warning"} />
        <span class="spa-tally">{trial.sentence}</span>
        {trial.offer && (
          <div class={changed.count > 0 ? "spa-consent" : "spa-keeping"}>
            <span class="spa-grow">{trial.offer}</span>
            {kernel && changed.count === 0 && (
              <Button
                icon="play"
                title="Run only the failed and unstarted partitions; the others keep the old code's results"
                disabled={kernel.busy || kernel.running}
                onClick={onKeep}
              >
                Keep it and resume
              </Button>
            )}
          </div>
        )}
      </div>
      {trial.notes.map((note) => (
        <Remark key={note} icon="hint" label="About the trial">
          {note}
        </Remark>
      ))}
      <Records title="Changed" list={changed} open />
      <Records title="Still failing" list={stillFailing} open />
      <Records title="Cured" list={cured} open={clean} />
    </div>
  );
}

function Records({ title, list, open }: { title: string; list: TriedList; open: boolean }) {
  if (list.count === 0) return null;
  const cut = list.count > list.rows.length && ` (the first ${list.rows.length} are listed)`;
  return (
    <details class="spa-tried" open={open}>
      <summary>
        {title}
        <span class="spa-note">
          {" "}
          {list.count.toLocaleString("en")}
          {cut}
        </span>
      </summary>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <ul aria-label={`${title} records`} tabIndex={0}>
        {list.rows.map(({ position, record, before, after, fails }, number) => (
          <li key={number}>
            <span class="spa-note">record</span>
            <code class="spa-cut" title={`${position}: ${record}`}>
              {record}
            </code>
            <span class="spa-note">before</span>
            <code class="spa-note spa-whole">{before}</code>
            <span class="spa-note">after</span>
            <code class={fails ? "spa-whole spa-bad" : "spa-whole"}>{after}</code>
          </li>
        ))}
      </ul>
    </details>
  );
}
