// Builds the assets that the Python package ships, so that installing it needs no Node.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const assets = "../spa_jupyter/views/assets";
const preactLicence = readFileSync("node_modules/preact/LICENSE", "utf8").trim();

await build({
  entryPoints: [
    { in: "src/widget.tsx", out: "widget" },
    { in: "src/style/index.css", out: "widget" },
  ],
  outdir: assets,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  footer: { js: `/*! Includes Preact.\n${preactLicence}\n*/` },
  logLevel: "info",
});

// tests/views/test_assets.py compares these with the sources, to catch a forgotten build.
const sources = readdirSync("src", { recursive: true })
  .map((name) => `src/${name.replaceAll("\\", "/")}`)
  .filter((path) => statSync(path).isFile() && !path.includes("/."))
  .concat("build.mjs", "package-lock.json", "tsconfig.json")
  .sort();
const hashes = sources.map((path) => {
  const text = readFileSync(path, "utf8").replaceAll("\r\n", "\n");
  return [path, createHash("sha256").update(text).digest("hex")];
});
writeFileSync(`${assets}/sources.json`, `${JSON.stringify(Object.fromEntries(hashes), null, 2)}\n`);
