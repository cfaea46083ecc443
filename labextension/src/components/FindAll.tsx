import { useContext, useState } from "preact/hooks";
import { KernelContext } from "../host";
import { Button } from "./Button";
import { Consent } from "./Consent";

const WARNING =
  "Find all runs your code again, on some records many times, so whatever it writes or sends " +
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
      {asking && (
        <Consent
          warning={WARNING}
          action="Run it again"
          onAgree={start}
          onCancel={() => setAsking(false)}
        />
      )}
    </>
  );
}
