import { useContext, useState } from "preact/hooks";
import { useAsking } from "../../asking";
import { KernelContext } from "../../host";
import { ActivityBar } from "../ActivityBar";
import { Button } from "../Button";
import { Remark } from "../Remark";

const LIVE =
  "Live values and code cannot be masked: any secret in them can be read. Share the file only " +
  "with people who may see the data.";

export function Share({ marker, onClose }: { marker: string; onClose: () => void }) {
  const kernel = useContext(KernelContext);
  const [name, setName] = useState(marker.slice(0, "spa-run-".length + 6));
  const [page, setPage] = useState(false);
  const [wantsLive, setLive] = useState(false);
  const { activity, follow } = useAsking();
  if (!kernel) return null;
  const live = wantsLive && !page;
  const save = () =>
    follow("Saving…", async () => {
      const { path, cautions } = await kernel.ask("share", { name, page, live });
      return [`Saved ${path}`, ...cautions].join("\n");
    });
  return (
    <div class="spa-sharing" role="group" aria-label="Share">
      <div class="spa-bar">
        <input
          class="spa-field"
          aria-label="File name"
          spellcheck={false}
          value={name}
          onInput={(event) => setName(event.currentTarget.value)}
          onKeyDown={(event) => event.key === "Enter" && save()}
        />
        <select
          class="spa-field"
          aria-label="Kind of file"
          value={page ? "html" : "spa"}
          onChange={(event) => setPage(event.currentTarget.value === "html")}
        >
          <option value="spa">.spa, for JupyterLab and spa.load</option>
          <option value="html">.html, for any browser</option>
        </select>
        {!page && (
          <label title="So that others can step through it and try a fix, with no cluster">
            <input type="checkbox" checked={live} onChange={() => setLive(!live)} />
            with live values
          </label>
        )}
        <Button primary disabled={activity?.busy} onClick={save}>
          Save
        </Button>
        <span class="spa-toolbar-end">
          <Button icon="close" title="Close Share" onClick={onClose} />
        </span>
      </div>
      {live && (
        <Remark icon="warning" label="About live values">
          {LIVE}
        </Remark>
      )}
      <ActivityBar activity={activity} />
    </div>
  );
}
