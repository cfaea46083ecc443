import type { Stage } from "../view";

// An iterative job has hundreds of stages; the latest say where it stands.
const MOST_STAGES = 6;

export function Progress({ stages }: { stages: Stage[] }) {
  if (stages.length === 0) return null;
  const active = stages.findIndex((stage) => stage.running > 0);
  const last = Math.max(0, stages.length - MOST_STAGES);
  const first = active < 0 ? last : Math.min(active, last);
  const unlisted = stages.length - MOST_STAGES;
  return (
    <div class="spa-progress">
      {stages.slice(first, first + MOST_STAGES).map((stage) => (
        <StageRow key={stage.id} stage={stage} />
      ))}
      {unlisted > 0 && <span class="spa-note">Stages not listed: {unlisted}</span>}
    </div>
  );
}

function StageRow({ stage }: { stage: Stage }) {
  const share = (tasks: number) => ({ width: `${(100 * tasks) / Math.max(1, stage.tasks)}%` });
  return (
    <>
      <span class="spa-cut" title={stage.name}>
        {stage.name}
      </span>
      <div
        class="spa-track"
        role="progressbar"
        aria-label={stage.name}
        aria-valuemax={stage.tasks}
        aria-valuenow={stage.done}
      >
        <div class="spa-done" style={share(stage.done)} />
        <div class="spa-running" style={share(stage.running)} />
      </div>
      <span class="spa-note">
        {stage.skipped ? "skipped" : `${stage.done} of ${stage.tasks} tasks`}
        {stage.failed > 0 && <span class="spa-bad">, {stage.failed} failed</span>}
      </span>
    </>
  );
}
