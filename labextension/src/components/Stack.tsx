import { useState } from "preact/hooks";
import type { Place } from "../view";
import { ListBox } from "./ListBox";

interface Props {
  stack: Place[];
  depth: number;
  onChoose: (depth: number) => void;
}

export function Stack({ stack, depth, onChoose }: Props) {
  const [unfolded, setUnfolded] = useState(false);
  const libraries = stack.filter((frame) => frame.library).length;
  const foldable = libraries > 1 && libraries < stack.length;
  const options = stack
    .map((frame, key) => ({
      key,
      title: frame.file,
      dim: frame.library,
      content: (
        <>
          <code class="spa-cut">{frame.function}</code>
          <span class="spa-note spa-cut">{frame.where}</span>
        </>
      ),
    }))
    .filter(({ key, dim }) => unfolded || !foldable || !dim || key === depth);
  return (
    <div class="spa-stack">
      <ListBox
        label="Frames, outermost first"
        class="spa-stack-list"
        options={options}
        chosen={depth}
        onChoose={onChoose}
      />
      {foldable && (
        <button type="button" class="spa-link" onClick={() => setUnfolded(!unfolded)}>
          {unfolded ? "Hide" : "Show"} {libraries} library frames
        </button>
      )}
    </div>
  );
}
