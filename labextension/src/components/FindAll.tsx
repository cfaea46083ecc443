import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { KernelContext } from "../host";
import { Button } from "./Button";
import { Icon } from "./Icon";

const WARNING =
  "Find all calls your foreach function again on every record, so whatever it writes or sends " +
  "happens again.";

export function FindAll({ repeatsSideEffects }: { repeatsSideEffects: boolean }) {
  const kernel = useContext(KernelContext);
  const [asking, setAsking] = useState(false);
  if (!kernel) return null;
  const start = () => {
    setAsking(false);
    kernel.send("find_all", { side_effects: repeatsSideEffects });
  };
  return (
    <>
      <Button
        primary
        icon="search"
        title="Scan the whole input, and count every record that fails"
        disabled={kernel.busy || asking}
        onClick={repeatsSideEffects ? () => setAsking(true) : start}
      >
        Find all
      </Button>
      {asking && <Consent onAgree={start} onCancel={() => setAsking(false)} />}
    </>
  );
}

function Consent({ onAgree, onCancel }: { onAgree: () => void; onCancel: () => void }) {
  const box = useRef<HTMLDivElement>(null);
  // Cancel takes the focus, so that a second Enter repeats nothing.
  useLayoutEffect(() => box.current?.querySelector("button")?.focus(), []);
  return (
    <div
      ref={box}
      class="spa-consent"
      role="alertdialog"
      aria-label={WARNING}
      onKeyDown={(event) => event.key === "Escape" && onCancel()}
    >
      <Icon name="warning" />
      <span class="spa-grow">{WARNING}</span>
      <Button onClick={onCancel}>Cancel</Button>
      <Button onClick={onAgree}>Run it again</Button>
    </div>
  );
}
