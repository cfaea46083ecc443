import type { ComponentChildren } from "preact";
import { useContext, useState } from "preact/hooks";
import type { Fix, Scope, Work } from "../../fix";
import { KernelContext } from "../../host";
import { percentage } from "../../percentage";
import type { MemberView, Stage } from "../../view";
import { ActivityBar } from "../ActivityBar";
import { Button } from "../Button";
import { Consent } from "../Consent";
import { Progress } from "../Progress";
import { Remark } from "../Remark";
import { Diffs } from "./Diffs";
import { Edits } from "./Edits";
import { OverrideControls, Overrides } from "./Overrides";
import { TrialReport } from "./TrialReport";

const SCOPES: Record<Scope, string> = {
  failed: "only failed and unstarted partitions",
  persisted: "from the last persisted dataset",
  all: "the whole action",
};

interface Props {
  fix: Fix;
  work: Work;
  stages: Stage[];
  member: MemberView | null;
  /** Whether the member is a row that failed in the JVM, and can be skipped. */
  skipsRow: boolean;
  /** Whether an editor is open, whose text a trial or a resume would not use. */
  editing: boolean;
  /** The editors. */
  children: ComponentChildren;
}

/** From an edit to the resume, in the order in which the user goes. */
export function Fixing({ fix, work, stages, member, skipsRow, editing, children }: Props) {
  const kernel = useContext(KernelContext);
  const [scope, setScope] = useState<Scope | null>(null);
  const [ticked, setIgnoring] = useState(false);
  const ignoring = ticked && fix.ignorable;
  const [own, setTyped] = useState<string | null>(null);
  const typed = own ?? String(fix.neededLimit ?? 100);
  const [discarding, setDiscarding] = useState(false);
  const ignore = ignoring ? percentage(typed) : null;
  const invalid = ignoring && ignore === null;
  const waiting = kernel?.busy || kernel?.running;
  const resume = (scope: Scope | null) => {
    if (invalid || editing) return;
    // A choice holds for one resume: the next fix has had no trial.
    setScope(null);
    if (ignore !== null && ignore === fix.neededLimit) setTyped(null);
    kernel?.send("resume", { scope, ignore });
  };
  const discard = () => {
    setDiscarding(false);
    kernel?.send("discard", {});
  };
  const overridden = fix.overrides.some(({ checkpoint }) => checkpoint === member?.id);
  const prepared = fix.changes.length + fix.overrides.length + fix.notes.length > 0 || fix.trial;
  if (!kernel && !prepared) return null;
  const loss = `Spark's finished work is freed${fix.paused ? ", and the paused cell ends" : ""}.`;
  return (
    <div class="spa-fixing" role="group" aria-label="Fix and resume">
      <div class="spa-section-bar spa-fixed-bar">
        <span class="spa-title">Fix and resume</span>
        <span class="spa-note">{kernel ? fix.standing : "prepared, but not yet resumed"}</span>
      </div>
      {children}
      {kernel && fix.changes.length === 0 && !editing && (
        <div class="spa-empty">
          No code has changed since the failure. Press Edit on a frame or a failing expression,
          redefine a function in another cell, or save its module.
        </div>
      )}
      <Diffs changes={fix.changes} />
      {fix.unlistedChanges > 0 && (
        <div class="spa-empty">Changes not listed: {fix.unlistedChanges}</div>
      )}
      <Edits edits={work.edits} />
      {fix.notes.map((note) => (
        <Remark key={note} icon="warning" label="About the changes">
          {note}
        </Remark>
      ))}
      {fix.trial && !editing && <TrialReport trial={fix.trial} onKeep={() => resume("failed")} />}
      <Overrides overrides={fix.overrides} />
      {member && !overridden && (
        <OverrideControls key={member.id} member={member} skipsRow={skipsRow} />
      )}
      {kernel && (
        <div class="spa-bar spa-resume">
          <Button
            icon="trial"
            title="Run the old and the new code on the captured records, in this kernel; side effects repeat"
            disabled={waiting || editing}
            onClick={() => kernel.send("try_fix", {})}
          >
            Try it
          </Button>
          <Button
            primary
            icon="play"
            title={editing ? "Apply or cancel the edit first" : "Finish the action on Spark"}
            disabled={waiting || editing || invalid}
            onClick={() => resume(scope)}
          >
            Resume
          </Button>
          <select
            class="spa-field"
            aria-label="What runs again"
            value={scope ?? ""}
            onChange={(event) => setScope((event.currentTarget.value as Scope) || null)}
          >
            <option value="">all that the changes affect</option>
            {Object.entries(SCOPES).map(([value, text]) => (
              <option key={value} value={value}>
                {text}
              </option>
            ))}
          </select>
          {fix.ignorable && (
            <span class="spa-ignoring">
              <label>
                <input type="checkbox" checked={ignoring} onChange={() => setIgnoring(!ignoring)} />
                ignoring up to
              </label>
              <input
                class="spa-field"
                inputMode="decimal"
                aria-label="Percent to ignore"
                aria-invalid={invalid}
                value={typed}
                onInput={(event) => {
                  setTyped(event.currentTarget.value);
                  setIgnoring(true);
                }}
              />
              %
              {ignoring && own === null && fix.neededLimit === null && (
                <span class="spa-note">(the failing share is not counted yet)</span>
              )}
            </span>
          )}
          {invalid && (
            <span class="spa-bad" role="alert">
              Give a number from 0 to 100.
            </span>
          )}
          <span class="spa-toolbar-end">
            <Button
              title="Give up the failed action"
              disabled={waiting}
              onClick={() => setDiscarding(true)}
            >
              Discard
            </Button>
          </span>
          {discarding && (
            <Consent
              warning={`${loss} The action cannot be resumed after that.`}
              action="Discard it"
              onAgree={discard}
              onCancel={() => setDiscarding(false)}
            />
          )}
        </div>
      )}
      <ActivityBar
        activity={work.activity}
        onStop={work.resuming ? () => kernel?.send("stop_resuming", {}) : undefined}
      />
      {work.resuming && <Progress stages={stages} />}
    </div>
  );
}
