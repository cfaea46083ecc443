/** The entry of an exported page, which holds its view in a script element. */
import { render } from "preact";
import { read } from "./saved/format";
import { SavedRun } from "./saved/SavedRun";

const reading = read(document.getElementById("spa-view")?.textContent ?? "", "spa-view");
const main = document.querySelector("main");
if (main) {
  main.replaceChildren();
  render(<SavedRun reading={reading} />, main);
}
