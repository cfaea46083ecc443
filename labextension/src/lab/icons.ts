import { LabIcon } from "@jupyterlab/ui-components";

function icon(name: string, path: string): LabIcon {
  const stroke = 'stroke="#616161" stroke-width="1.3" stroke-linejoin="round"';
  const shape = `<path class="jp-icon3" ${stroke} d="${path}"/>`;
  // JupyterLab would colour in a path that has a fill of its own, even "none".
  const svgstr = `<svg xmlns="http://www.w3.org/2000/svg" fill="none" width="16" viewBox="0 0 16 16">${shape}</svg>`;
  return new LabIcon({ name: `spa-jupyter:${name}`, svgstr });
}

/** A spark under a lens. */
export const spaIcon = icon(
  "spa",
  "M7 1.3a5.7 5.7 0 100 11.4A5.7 5.7 0 007 1.3zM11 11l4 4M7 3.8l.9 2.3 2.3.9-2.3.9-.9 2.3-.9-2.3L3.8 7l2.3-.9z",
);
export const stopIcon = icon(
  "stop",
  "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3zM6 6h4v4H6z",
);
