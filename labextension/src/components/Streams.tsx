import { useContext } from "preact/hooks";
import { KernelContext } from "../host";
import type { Stream } from "../view";
import { Button } from "./Button";
import { Section } from "./Section";

export function Streams({ streams }: { streams: Stream[] }) {
  const kernel = useContext(KernelContext);
  return (
    <>
      {streams.map((stream) => (
        <Section
          key={`${stream.id} ${stream.running}`}
          title={`Stream ${stream.name}`}
          note={stream.standing}
          folded={!stream.running}
          tools={
            kernel &&
            stream.running && (
              <Button
                icon="stop"
                title="Stop this query. It can start again from its checkpoint location"
                onClick={() => kernel.send("stop_stream", { stream: stream.id })}
              >
                Stop
              </Button>
            )
          }
        >
          <Batches stream={stream} />
        </Section>
      ))}
    </>
  );
}

function Batches({ stream }: { stream: Stream }) {
  if (stream.batches.length === 0) return <p class="spa-note spa-batches">No batch has ended.</p>;
  return (
    <table class="spa-batches">
      <thead>
        <tr>
          <th>Batch</th>
          <th>Rows read</th>
          <th>Ignored</th>
          <th>Took</th>
        </tr>
      </thead>
      <tbody>
        {stream.batches.map((batch) => (
          <tr key={batch.id}>
            <td>{batch.id}</td>
            <td>{batch.read}</td>
            <td>{batch.ignored}</td>
            <td>{batch.took}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
