import { useRef } from "preact/hooks";
import { useScrolledToEnd } from "../../scrolling";

export function Printed({ text }: { text: string }) {
  const box = useRef<HTMLDivElement>(null);
  useScrolledToEnd(box, text);
  return (
    <div ref={box} class="spa-printed">
      {text}
    </div>
  );
}
