import type { Ask } from "../host";

type Module = typeof import("./editor");

/** A hash of the editor's bundle, which `build.mjs` fills in. */
declare const EDITOR_VERSION: string;

// Each widget has its own copy of this module, so the page keeps the editor for them all.
const KEY = Symbol.for(`spa-editor-${EDITOR_VERSION}`);
const page = globalThis as { [KEY]?: Module };

export async function loadEditor(ask: Ask): Promise<Module> {
  if (page[KEY]) return page[KEY];
  const { code } = await ask("editor_code", {});
  const url = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
  try {
    const module: Module = await import(/* webpackIgnore: true */ url);
    page[KEY] = module;
    return module;
  } finally {
    URL.revokeObjectURL(url);
  }
}
