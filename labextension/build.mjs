// Builds the assets that the Python package ships, so that installing it needs no Node.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const assets = "../spa_jupyter/views/assets";
const common = {
  outdir: assets,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  logLevel: "info",
};
const sha256 = (text) => createHash("sha256").update(text).digest("hex");
const licence = (name) => readFileSync(`node_modules/${name}/LICENSE`, "utf8").trim();

await build({
  ...common,
  entryPoints: [{ in: "src/editor/editor.ts", out: "editor" }],
  footer: {
    js: `/*! Includes CodeMirror, Lezer and their author's small libraries.\n${licence("@codemirror/view")}\n*/`,
  },
});

await build({
  ...common,
  entryPoints: [
    { in: "src/widget.tsx", out: "widget" },
    { in: "src/style/index.css", out: "widget" },
  ],
  define: { EDITOR_VERSION: `"${sha256(readFileSync(`${assets}/editor.js`)).slice(0, 12)}"` },
  footer: { js: `/*! Includes Preact.\n${licence("preact")}\n*/` },
});

// tests/views/test_assets.py compares these with the sources, to catch a forgotten build.
const sources = readdirSync("src", { recursive: true })
  .map((name) => `src/${name.replaceAll("\\", "/")}`)
  .filter((path) => statSync(path).isFile() && !path.includes("/."))
  .concat("build.mjs", "package-lock.json", "tsconfig.json")
  .sort();
const hashes = sources.map((path) => {
  const text = readFileSync(path, "utf8").replaceAll("\r\n", "\n");
  return [path, sha256(text)];
});
writeFileSync(`${assets}/sources.json`, `${JSON.stringify(Object.fromEntries(hashes), null, 2)}\n`);
