// Builds the assets that the Python package ships, so that installing it needs no Node.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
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
const licence = (name) => {
  const file = readdirSync(`node_modules/${name}`).find((each) => each.startsWith("LICENSE"));
  return readFileSync(`node_modules/${name}/${file}`, "utf8").trim();
};

await build({
  ...common,
  entryPoints: [{ in: "src/editor/editor.ts", out: "editor" }],
  footer: {
    js: `/*! Includes CodeMirror, Lezer and their author's small libraries.\n${licence("@codemirror/view")}\n*/`,
  },
});

const includes = (name) => `Includes ${name}.\n${licence(name)}`;
const ofPanel = ["preact", "@tanstack/table-core", "@tanstack/virtual-core", "@tanstack/store"];

const withPanel = {
  ...common,
  define: { EDITOR_VERSION: `"${sha256(readFileSync(`${assets}/editor.js`)).slice(0, 12)}"` },
};

await build({
  ...withPanel,
  entryPoints: [
    { in: "src/widget.tsx", out: "widget" },
    { in: "src/style/index.css", out: "widget" },
  ],
  footer: { js: `/*! ${ofPanel.map(includes).join("\n\n")}\n*/` },
});

await build({
  ...common,
  entryPoints: [
    { in: "src/progress.ts", out: "progress" },
    { in: "src/style/progress.css", out: "progress" },
  ],
});

const notices = [...ofPanel, "valibot"].map(includes);

await build({
  ...withPanel,
  footer: { js: `/*! ${notices.join("\n\n")}\n*/` },
  entryPoints: [
    { in: "src/page.tsx", out: "page" },
    { in: "src/style/page.css", out: "page" },
  ],
});

// The extension is bundled here too. JupyterLab's builder then only wraps it as a federated
// module, which takes these packages from whichever JupyterLab 4 or Notebook 7 loads it.
const project = JSON.parse(readFileSync("package.json", "utf8"));
const fromHost = Object.entries(project.devDependencies).filter(([name]) =>
  /^@(jupyterlab|lumino)\//.test(name),
);
await build({
  ...withPanel,
  outdir: "build",
  // The builder minifies it, once it has read the comment that leaves the editor unbundled.
  minify: false,
  external: fromHost.map(([name]) => name),
  entryPoints: [
    { in: "src/lab/plugins.ts", out: "index" },
    { in: "src/style/lab.css", out: "style" },
  ],
});
const write = (path, json) => writeFileSync(path, `${JSON.stringify(json, null, 2)}\n`);
cpSync("schema", "build/schema", { recursive: true });
write("build/package.json", {
  name: project.name,
  version: /^version = "(.+)"/m.exec(readFileSync("../pyproject.toml", "utf8"))[1],
  description: project.description,
  license: project.license,
  main: "index.js",
  style: "style.css",
  dependencies: Object.fromEntries(fromHost),
  jupyterlab: { extension: true, schemaDir: "schema", outputDir: "../prebuilt" },
});
write("build/core.json", {
  dependencies: Object.fromEntries(fromHost),
  jupyterlab: { singletonPackages: fromHost.map(([name]) => name) },
});
const builder = "node_modules/@jupyter/builder/lib/build-labextension.js";
execFileSync(process.execPath, [builder, "--core-package-file", "build/core.json", "build"], {
  stdio: "inherit",
});
// The builder drops comments, and takes the bundle for Spa's own code.
writeFileSync("prebuilt/NOTICES.txt", `${notices.join("\n\n")}\n`);
write("prebuilt/install.json", { packageManager: "python", packageName: project.name });

// tests/views/test_assets.py compares these with the sources, to catch a forgotten build.
const sources = readdirSync("src", { recursive: true })
  .map((name) => `src/${name.replaceAll("\\", "/")}`)
  .filter((path) => statSync(path).isFile() && !path.includes("/."))
  .concat("build.mjs", "package-lock.json", "schema/notebooks.json", "tsconfig.json")
  .sort();
const hashes = sources.map((path) => {
  const text = readFileSync(path, "utf8").replaceAll("\r\n", "\n");
  return [path, sha256(text)];
});
write(`${assets}/sources.json`, Object.fromEntries(hashes));
