/** A bundle of its own, which the kernel sends when the user first edits. */
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import {
  bracketMatching,
  HighlightStyle,
  indentOnInput,
  indentUnit,
  syntaxHighlighting,
} from "@codemirror/language";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";

export interface Options {
  parent: HTMLElement;
  source: string;
  label: string;
  onApply: () => void;
  onLeave: () => void;
}

export interface Editor {
  text: () => string;
  focus: () => void;
  destroy: () => void;
}

// The panel's own classes, which take JupyterLab's colours.
const TOKENS = HighlightStyle.define([
  { tag: [tags.keyword, tags.bool, tags.null], class: "spa-token-keyword" },
  { tag: tags.number, class: "spa-token-number" },
  { tag: [tags.string, tags.escape], class: "spa-token-string" },
  { tag: tags.function(tags.definition(tags.variableName)), class: "spa-token-def" },
  { tag: tags.definition(tags.className), class: "spa-token-def" },
  { tag: tags.operator, class: "spa-token-operator" },
  { tag: tags.meta, class: "spa-token-meta" },
  { tag: tags.comment, class: "spa-token-comment" },
]);

const THEME = EditorView.theme({
  "&": { maxHeight: "400px", background: "none", color: "var(--spa-text)" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "var(--spa-code)" },
  "& .cm-scroller .cm-content": { caretColor: "var(--spa-text)", outline: "none" },
  "& .cm-scroller .cm-gutters": {
    border: "0",
    background: "var(--spa-shade)",
    color: "var(--spa-faint)",
  },
});

export function createEditor({ parent, source, label, onApply, onLeave }: Options): Editor {
  const bind = (key: string, action: () => void) => ({
    key,
    run: () => {
      action();
      return true;
    },
  });
  const view = new EditorView({
    parent,
    doc: source,
    extensions: [
      keymap.of([
        ...["Shift-Enter", "Mod-Enter", "Mod-s"].map((key) => bind(key, onApply)),
        bind("Escape", onLeave),
        indentWithTab,
        ...defaultKeymap,
        ...historyKeymap,
      ]),
      pythonLanguage,
      indentUnit.of(/^(\t| +)(?=\S)/m.exec(source)?.[1] ?? "    "),
      indentOnInput(),
      bracketMatching(),
      history(),
      lineNumbers(),
      syntaxHighlighting(TOKENS),
      THEME,
      EditorView.contentAttributes.of({ "aria-label": label }),
    ],
  });
  return {
    text: () => view.state.doc.toString(),
    focus: () => view.focus(),
    destroy: () => view.destroy(),
  };
}
