"use strict";(self.rspackChunkspa_jupyter=self.rspackChunkspa_jupyter||[]).push([[118],{718(a,r,e){var p=e(601),s=e.n(p),o=e(314),t=(e.n(o))()(s());t.push([a.id,`/* src/style/theme.css */
.spa-panel {
  --spa-text: var( --jp-ui-font-color1, var(--vscode-foreground, var(--colab-primary-text-color, #212121)) );
  --spa-paper: var( --jp-layout-color1, var(--vscode-editor-background, var(--colab-primary-surface-color, #fff)) );
  --spa-accent: var(--jp-brand-color1, var(--vscode-focusBorder, #1976d2));
  --spa-error: color-mix(in srgb, var(--jp-error-color1, #e53935) 82%, var(--spa-text));
  --spa-warning: var(--jp-warn-color1, #f57c00);
  --spa-success: var(--jp-success-color1, #388e3c);
  --spa-point: var(--jp-error-color1, #e53935);
  --spa-border: var(--jp-border-color2, #8884);
  --spa-faint: color-mix(in srgb, var(--spa-text) 70%, var(--spa-paper));
  --spa-shade: color-mix(in srgb, var(--spa-text) 4%, var(--spa-paper));
  --spa-hover: color-mix(in srgb, var(--spa-text) 8%, var(--spa-paper));
  --spa-chosen: color-mix(in srgb, var(--spa-accent) 13%, var(--spa-paper));
  --spa-failing: color-mix(in srgb, var(--spa-error) 11%, var(--spa-paper));
  --spa-code: var(--jp-code-font-size, 13px) / 20px var(--jp-code-font-family, menlo, consolas, monospace);
  container: spa / inline-size;
  box-sizing: border-box;
  width: 100%;
  margin: 2px 0;
  border: 1px solid var(--spa-border);
  border-radius: var(--jp-border-radius, 2px);
  outline: none;
  background: var(--spa-paper);
  color: var(--spa-text);
  font: var(--jp-ui-font-size1, 13px) / 20px var(--jp-ui-font-family, system-ui, sans-serif);
  overflow-wrap: anywhere;
}
.spa-panel [data-paused=false] {
  --spa-here: var(--spa-error);
  --spa-here-paper: var(--spa-failing);
}
.spa-panel [data-paused=true] {
  --spa-here: var(--spa-accent);
  --spa-here-paper: var(--spa-chosen);
}
.spa-panel * {
  box-sizing: border-box;
  scrollbar-width: thin;
  scrollbar-color: #8888 transparent;
}
.spa-panel code {
  padding: 0;
  background: none;
  font: var(--spa-code);
}
.spa-panel strong {
  font-weight: 600;
}
.spa-panel :focus-visible {
  outline: 2px solid var(--spa-accent);
  outline-offset: -2px;
}
.spa-token-keyword {
  color: var(--jp-mirror-editor-keyword-color, #2e9140);
  font-weight: bold;
}
.spa-token-builtin {
  color: var(--jp-mirror-editor-builtin-color, #2e9140);
}
.spa-token-number {
  color: var(--jp-mirror-editor-number-color, #2e9140);
}
.spa-token-string {
  color: var(--jp-mirror-editor-string-color, #d9534f);
}
.spa-token-def {
  color: var(--jp-mirror-editor-def-color, #3b82f6);
}
.spa-token-operator {
  color: var(--jp-mirror-editor-operator-color, #a855f7);
  font-weight: bold;
}
.spa-token-meta {
  color: var(--jp-mirror-editor-meta-color, #a855f7);
}
.spa-token-comment {
  color: var(--jp-mirror-editor-comment-color, #5c8f8f);
  font-style: italic;
}

/* src/style/controls.css */
.spa-note,
.spa-dim,
.spa-empty {
  color: var(--spa-faint);
}
.spa-bad {
  color: var(--spa-error);
}
.spa-empty {
  padding: 4px 12px;
}
.spa-grow {
  flex: 1 1 120px;
}
.spa-cut {
  min-width: 0;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: pre;
}
.spa-whole {
  min-width: 0;
  white-space: pre-wrap;
}
.spa-icon {
  flex: none;
  width: 16px;
  height: 16px;
  fill: none;
  stroke: currentColor;
  stroke-width: 1.4;
  stroke-linecap: round;
  stroke-linejoin: round;
}
.spa-icon-error {
  color: var(--spa-error);
}
.spa-icon-warning {
  color: var(--spa-warning);
}
.spa-icon-hint,
.spa-icon-busy {
  color: var(--spa-accent);
}
[aria-expanded=true] > .spa-icon-right {
  rotate: 90deg;
}
@media (prefers-reduced-motion: no-preference) {
  .spa-icon-busy {
    animation: spa-turn 1s linear infinite;
  }
}
@keyframes spa-turn {
  to {
    rotate: 360deg;
  }
}
.spa-bar {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 6px 8px;
  padding: 6px 12px;
}
.spa-bar:empty {
  display: none;
}
:where(.spa-panel) button {
  padding: 0;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  cursor: pointer;
}
.spa-button {
  display: inline-flex;
  flex: none;
  align-items: center;
  gap: 4px;
  height: 24px;
  padding: 0 8px;
  border: 1px solid var(--spa-border);
  border-radius: var(--jp-border-radius, 2px);
  background: var(--spa-paper);
  white-space: nowrap;
}
.spa-button[aria-label] {
  padding: 0 3px;
}
.spa-button:hover {
  background: var(--spa-hover);
}
.spa-button.spa-primary {
  border-color: transparent;
  background: var(--jp-accept-color-normal, #1976d2);
  color: #fff;
}
.spa-button.spa-primary:hover {
  background: var(--jp-accept-color-hover, #1565c0);
}
.spa-panel .spa-button:focus-visible {
  outline-offset: 1px;
}
.spa-button[aria-disabled=true] {
  opacity: 0.45;
  cursor: default;
}
.spa-field {
  height: 24px;
  padding: 0 4px;
  border: 1px solid var(--spa-border);
  border-radius: var(--jp-border-radius, 2px);
  background: var(--spa-paper);
  color: inherit;
  font: inherit;
  text-overflow: ellipsis;
}
.spa-field[aria-invalid=true] {
  border-color: var(--spa-error);
}
.spa-bar label {
  display: flex;
  align-items: center;
  gap: 2px 6px;
}
.spa-link {
  padding: 2px 12px;
  color: var(--jp-content-link-color, var(--spa-accent));
  text-align: left;
}
.spa-link:hover {
  text-decoration: underline;
}
.spa-option {
  display: flex;
  align-items: baseline;
  gap: 0 10px;
  padding: 3px 12px;
  cursor: pointer;
}
.spa-option:hover {
  background: var(--spa-hover);
}
.spa-option[aria-selected=true] {
  background: var(--spa-chosen);
  box-shadow: inset 3px 0 var(--spa-accent);
}
.spa-section-bar {
  display: flex;
  align-items: center;
  border-top: 1px solid var(--spa-border);
  background: var(--spa-shade);
}
.spa-section-bar > [aria-expanded] {
  display: flex;
  flex: 1;
  align-items: center;
  gap: 4px;
  min-width: 0;
  padding: 3px 8px;
}
.spa-section-bar > .spa-button {
  height: 22px;
  margin-right: 12px;
}
.spa-title {
  flex: none;
  margin-right: 4px;
  font-size: var(--jp-ui-font-size0, 11px);
  font-weight: 600;
  letter-spacing: 0.8px;
  text-transform: uppercase;
}
.spa-tag,
.spa-count {
  flex: none;
  padding: 0 7px;
  border-radius: 9px;
  background: #8882;
  font: 11px / 18px var(--jp-ui-font-family, system-ui, sans-serif);
  white-space: nowrap;
}
.spa-marked {
  background: color-mix(in srgb, var(--spa-accent) 20%, transparent);
}
.spa-missing {
  max-width: 40%;
  background: color-mix(in srgb, var(--spa-warning) 22%, transparent);
}
.spa-remark {
  display: flex;
  gap: 8px;
  padding: 4px 12px 8px;
  white-space: pre-wrap;
}
.spa-remark > .spa-icon {
  margin-top: 2px;
}
.spa-remark:has(span > button) > .spa-icon {
  margin-top: 5px;
}
.spa-remark span > .spa-button {
  vertical-align: middle;
}

/* src/style/summary.css */
.spa-headline {
  display: flex;
  gap: 8px;
  padding: 8px 12px;
}
.spa-headline > .spa-icon {
  margin-top: 2px;
}
.spa-headline > .spa-link {
  align-self: start;
  padding: 0 4px;
}
.spa-headline:not([data-tone=plain]) {
  font-size: calc(var(--jp-ui-font-size1, 13px) + 1px);
}
.spa-headline[data-tone=failure] {
  background: var(--spa-failing);
  box-shadow: inset 3px 0 var(--spa-error);
}
.spa-headline[data-tone=hit] {
  background: var(--spa-chosen);
  box-shadow: inset 3px 0 var(--spa-accent);
}
.spa-headline[data-tone=hit] .spa-icon {
  color: var(--spa-accent);
}
.spa-headline[data-tone=failure] strong,
.spa-message strong {
  color: var(--spa-error);
}
@container spa (max-width: 560px) {
  .spa-headline:not([data-tone=plain]) {
    flex-wrap: wrap;
  }
  .spa-headline:not([data-tone=plain]) > [role=status] {
    flex: 1 0 calc(100% - 24px);
    min-width: 0;
  }
}
.spa-headline code {
  white-space: pre-wrap;
}
.spa-panel[data-quiet=true] {
  border: 0;
  background: none;
  color: var(--spa-faint);
  font-size: 12px;
}
.spa-panel[data-quiet=true] :is(.spa-headline, .spa-progress) {
  padding: 0 4px;
}
.spa-tally {
  flex: 1;
  font-weight: 600;
}
.spa-groups {
  max-height: 170px;
  overflow-y: auto;
}
.spa-groups strong {
  flex: none;
  max-width: 100%;
}
.spa-group-message {
  flex: 1 1 0;
}
.spa-groups .spa-option:has(.spa-group-distinction) {
  flex-wrap: wrap;
}
.spa-group-distinction {
  flex: 1 0 100%;
  order: 2;
  font-size: 12px;
}
.spa-consent {
  display: flex;
  flex: 1 0 100%;
  flex-wrap: wrap;
  align-items: center;
  gap: 8px;
  padding: 6px 8px;
  background: color-mix(in srgb, var(--spa-warning) 14%, var(--spa-paper));
}
.spa-activity {
  white-space: pre-wrap;
}
.spa-activity[data-failed=true] {
  color: var(--spa-error);
}
.spa-progress {
  display: grid;
  grid-template-columns: minmax(60px, 280px) minmax(40px, 320px) max-content;
  align-items: center;
  gap: 0 12px;
  padding: 4px 12px 8px;
  font-variant-numeric: tabular-nums;
}
.spa-track {
  display: flex;
  height: 6px;
  overflow: hidden;
  border-radius: 3px;
  background: #8883;
}
.spa-done,
.spa-running {
  background: var(--spa-accent);
  transition: width 0.2s;
}
.spa-running {
  opacity: 0.35;
}
.spa-checkpoint {
  border-top: 1px solid var(--spa-border);
}
.spa-checkpoint > .spa-section:first-child > .spa-section-bar {
  border-top: 0;
}
.spa-picker {
  display: flex;
  flex: 1 1 240px;
  align-items: center;
  gap: 4px;
  min-width: 0;
}
.spa-picker > .spa-note {
  flex: none;
  margin: 0 4px;
  font-variant-numeric: tabular-nums;
}
.spa-location {
  display: flex;
  align-items: center;
  gap: 4px;
}
.spa-message {
  max-height: 150px;
  padding: 2px 12px 8px;
  overflow-y: auto;
  font: var(--spa-code);
  white-space: pre-wrap;
}
@container spa (max-width: 560px) {
  .spa-groups .spa-option {
    flex-wrap: wrap;
    justify-content: space-between;
  }
  .spa-group-message {
    display: none;
  }
  .spa-group-where {
    flex: 1 0 100%;
    order: 1;
    color: var(--spa-faint);
  }
}
body[data-notebook] .jp-CodeCell.jp-mod-outputsScrolled .jp-Cell-outputArea:has(.spa-panel) {
  max-height: none;
}

/* src/style/frames.css */
.spa-frames {
  display: grid;
  grid-template-columns: minmax(180px, 24%) minmax(0, 1fr);
}
.spa-stack {
  display: flex;
  flex-direction: column;
  min-width: 0;
  max-height: 250px;
  border-right: 1px solid var(--spa-border);
}
.spa-stack-list {
  overflow-y: auto;
}
.spa-stack .spa-option {
  flex-wrap: wrap;
  justify-content: space-between;
}
.spa-listing {
  min-width: 0;
}
.spa-source {
  max-height: 250px;
  overflow: auto;
}
.spa-lines {
  width: max-content;
  min-width: 100%;
  padding: 3px 0;
}
.spa-line {
  display: flex;
  align-items: baseline;
  padding-right: 12px;
  background: var(--spa-paper);
  font: var(--spa-code);
  white-space: pre;
  tab-size: 4;
}
.spa-line-number {
  position: sticky;
  left: 0;
  flex: none;
  min-width: 54px;
  padding: 0 12px 0 20px;
  background: inherit;
  color: var(--spa-faint);
  text-align: right;
  user-select: none;
}
.spa-current {
  background: var(--spa-here-paper);
}
.spa-current .spa-line-number {
  color: var(--spa-here);
  font-weight: bold;
}
.spa-line mark {
  padding: 1px 0;
  border-bottom: 2px solid var(--spa-here);
  background: color-mix(in srgb, var(--spa-here) 20%, transparent);
  color: inherit;
}
.spa-chained {
  margin-left: 16px;
  padding-top: 4px;
  border-left: 1px solid var(--spa-border);
}
@container spa (max-width: 560px) {
  .spa-frames {
    grid-template-columns: minmax(0, 1fr);
  }
  .spa-stack {
    max-height: 140px;
    border-right: 0;
    border-bottom: 1px solid var(--spa-border);
  }
}

/* src/style/values.css */
.spa-tree {
  max-height: 280px;
  padding: 3px 0;
  overflow-y: auto;
}
.spa-value {
  display: flex;
  align-items: baseline;
  gap: 8px;
  padding: 1px 12px;
}
.spa-value:hover {
  background: var(--spa-hover);
}
.spa-value[aria-expanded] {
  cursor: pointer;
}
.spa-value > .spa-icon {
  align-self: start;
  margin: 2px -4px 0 0;
  color: var(--spa-faint);
}
.spa-value:not([aria-expanded]) > .spa-icon {
  visibility: hidden;
}
.spa-value > .spa-value-name {
  flex: none;
  max-width: 35%;
  font-weight: bold;
}
.spa-value-type {
  flex: none;
  max-width: 40%;
  margin-left: auto;
  font-size: 11px;
}
.spa-window {
  max-height: 222px;
  overflow: auto;
}
.spa-window table {
  width: 100%;
  border-spacing: 0;
  border-collapse: separate;
  color: inherit;
  font: var(--spa-code);
}
.spa-window :is(th, td) {
  max-width: 40cqw;
  padding: 1px 10px;
  overflow: hidden;
  text-align: left;
  text-overflow: ellipsis;
  white-space: pre;
}
.spa-window th {
  color: var(--spa-faint);
  font-weight: normal;
}
.spa-window th:first-child {
  width: 1%;
  text-align: right;
}
.spa-window thead th {
  position: sticky;
  top: 0;
  border-bottom: 1px solid var(--spa-border);
  background: var(--spa-paper);
}
.spa-record {
  border-top: 1px solid var(--spa-border);
}

/* src/style/grid.css */
.spa-datagrid-bar,
.spa-narrowing {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 4px 8px;
  padding: 4px 12px;
}
.spa-datagrid-bar > .spa-field {
  width: 150px;
}
.spa-datagrid-bar > .spa-grow {
  flex: 1 1 90px;
}
.spa-datagrid-box {
  max-height: 270px;
  overflow: auto;
  border-block: 1px solid var(--spa-border);
  font: var(--spa-code);
  font-size: 13px;
  line-height: 22px;
  isolation: isolate;
}
.spa-datagrid-box > div {
  position: relative;
  min-width: 100%;
}
.spa-datagrid-head,
.spa-datagrid-row {
  --spa-row: var(--spa-paper);
  display: flex;
  width: 100%;
  background: var(--spa-row);
}
.spa-datagrid-head {
  --spa-row: var(--spa-shade);
  position: sticky;
  z-index: 2;
  top: 0;
  height: 38px;
  border-bottom: 1px solid var(--spa-border);
  line-height: 18px;
}
.spa-datagrid-row {
  position: absolute;
  height: 22px;
}
.spa-datagrid-row:hover {
  --spa-row: var(--spa-hover);
}
.spa-datagrid-row[aria-selected=true] {
  --spa-row: var(--spa-chosen);
}
.spa-datagrid-row.spa-failing {
  --spa-row: var(--spa-here-paper);
}
.spa-datagrid-row[aria-busy=true] {
  background: linear-gradient(var(--spa-shade) 0 0) center / calc(100% - 24px) 10px no-repeat;
}
.spa-datagrid-box [aria-colindex] {
  flex: none;
  padding: 0 10px;
  overflow: hidden;
  border-right: 1px solid color-mix(in srgb, var(--spa-border) 55%, transparent);
  background: var(--spa-row);
  text-overflow: ellipsis;
  white-space: pre;
  cursor: default;
}
.spa-datagrid-box [role=columnheader] {
  padding-top: 1px;
  cursor: pointer;
}
.spa-datagrid-name {
  display: flex;
  align-items: center;
  gap: 4px;
  font-weight: 600;
}
.spa-datagrid-box small {
  display: block;
  overflow: hidden;
  color: var(--spa-faint);
  font: 11px / 16px var(--jp-ui-font-family, system-ui, sans-serif);
  text-overflow: ellipsis;
}
.spa-datagrid-box [data-words] {
  color: var(--spa-faint);
  font-family: var(--jp-ui-font-family, system-ui, sans-serif);
  font-size: 12px;
}
.spa-datagrid-box :is([role=rowheader], [data-kind=number]) {
  text-align: right;
}
.spa-datagrid-box [data-kind=record] {
  flex: 1 0 auto;
}
.spa-datagrid-box [role=rowheader] .spa-icon {
  margin-right: 4px;
  vertical-align: -3px;
}
.spa-datagrid-box .spa-icon-point {
  color: inherit;
}
.spa-datagrid-box .spa-failing [role=rowheader] {
  color: var(--spa-here);
  font-weight: bold;
}
.spa-datagrid-box [aria-selected=true] [role=rowheader] {
  box-shadow: inset 3px 0 var(--spa-accent);
}
.spa-datagrid-box .spa-tag {
  margin-right: 6px;
}
.spa-datagrid-box [data-pinned] {
  position: sticky;
  z-index: 1;
  left: 0;
}
.spa-datagrid-box [data-pinned=fault] {
  left: var(--spa-label);
  border-right-color: var(--spa-error);
}
.spa-datagrid-box [data-fault] {
  background: color-mix(in srgb, var(--spa-error) 9%, var(--spa-row));
}
.spa-datagrid-box [data-fault] .spa-datagrid-name {
  color: var(--spa-error);
}
.spa-datagrid-box:focus [data-active] {
  outline: 2px solid var(--spa-accent);
  outline-offset: -2px;
}
.spa-panel .spa-datagrid-box:focus-visible {
  outline-width: 1px;
}
@container spa (max-width: 640px) {
  .spa-datagrid-box [data-pinned=label] {
    position: static;
  }
  .spa-datagrid-box [data-pinned=fault] {
    left: 0;
  }
}
.spa-null {
  padding: 0 4px;
  border-radius: 3px;
  background: color-mix(in srgb, var(--spa-text) 9%, transparent);
  color: var(--spa-faint);
  font-style: italic;
}
.spa-spaces {
  background:
    radial-gradient(
      circle,
      var(--spa-faint) 0.6px,
      transparent 1.1px) 0 50% / 1ch 100%,
    color-mix(in srgb, var(--spa-warning) 35%, transparent);
}
.spa-datagrid-whole {
  padding: 4px 12px;
  border-bottom: 1px solid var(--spa-border);
}
.spa-datagrid-whole > div {
  display: flex;
  align-items: center;
  gap: 8px;
}
.spa-datagrid-whole > code {
  display: block;
  max-height: 200px;
  overflow-y: auto;
  white-space: break-spaces;
}
.spa-inset > .spa-datagrid {
  margin: 2px 12px 8px 24px;
  border: 1px solid var(--spa-border);
}

/* src/style/reports.css */
.spa-report-headline {
  padding: 6px 12px;
}
.spa-trace-steps {
  margin: 0;
  padding: 0;
  border-top: 1px solid var(--spa-border);
  list-style: none;
}
.spa-panel .spa-trace-line {
  display: flex;
  align-items: center;
  gap: 8px;
  width: 100%;
  padding: 3px 12px;
  text-align: left;
  white-space: nowrap;
}
.spa-panel .spa-trace-line:hover,
.spa-panel .spa-trace-line[aria-expanded=true] {
  background: var(--spa-hover);
}
.spa-trace-line[aria-current=true] {
  box-shadow: inset 3px 0 var(--spa-accent);
}
.spa-trace-line > :is(strong, .spa-count, .spa-trace-fact) {
  flex: none;
}
.spa-trace-line > code {
  flex: 1;
}
.spa-trace-line > .spa-count {
  margin-left: auto;
}
.spa-panel .spa-trace-fold {
  border-block: 1px dashed var(--spa-border);
  color: var(--spa-accent);
}
.spa-narrowing > .spa-field {
  max-width: 200px;
}
@container spa (max-width: 640px) {
  .spa-trace-line > .spa-trace-where {
    display: none;
  }
}
.spa-funnel-stage {
  display: grid;
  grid-template-columns: minmax(70px, 1fr) 3fr minmax(70px, 1.4fr) 2fr;
  align-items: center;
  gap: 10px;
  padding: 2px 12px;
}
.spa-funnel-bar {
  display: flex;
  height: 16px;
}
.spa-funnel-bar > * {
  min-width: 3px;
}
.spa-funnel-key {
  display: inline-block;
  width: 9px;
  height: 9px;
  margin-right: 6px;
}
.spa-panel [data-difference=same] {
  background: #8a9bab;
}
.spa-panel [data-difference=changed] {
  background: #e69f00;
}
.spa-panel [data-difference=duplicated] {
  background: #b565c9;
}
.spa-panel [data-difference=extra] {
  background: #2196f3;
}
.spa-panel [data-difference=missing] {
  background: #e53935;
}

/* src/style/breakpoints.css */
.spa-icon-point {
  color: var(--spa-point);
  fill: currentColor;
}
button.spa-line-number::before {
  position: absolute;
  top: 5px;
  left: 6px;
  box-sizing: border-box;
  width: 10px;
  height: 10px;
  border: 2.5px solid var(--spa-point);
  border-radius: 50%;
  background: var(--spa-point);
  opacity: 0;
  content: "";
}
button.spa-line-number:is(:hover, :focus-visible)::before {
  opacity: 0.35;
}
button.spa-line-number[aria-pressed=true]::before {
  opacity: 1;
}
button.spa-line-number[data-conditional=true]::before {
  background: none;
}
.spa-condition {
  border-top: 1px solid var(--spa-border);
  background: var(--spa-shade);
}
.spa-condition label {
  flex: 1 1 220px;
  white-space: nowrap;
}
.spa-condition input {
  flex: 1;
  width: 0;
  font: var(--spa-code);
}
.spa-breakpoints {
  max-height: 150px;
  margin: 0;
  padding: 4px 12px;
  overflow-y: auto;
  list-style: none;
}
.spa-breakpoints li {
  display: flex;
  align-items: center;
  gap: 6px;
}
.spa-breakpoints span {
  flex: none;
  max-width: 60%;
}
.spa-breakpoints .spa-button {
  border-color: transparent;
}
.spa-mode + .spa-breakpoints {
  padding-top: 0;
}

/* src/style/ignoring.css */
.spa-losses {
  display: grid;
  grid-template-columns: fit-content(30%) minmax(80px, 200px) minmax(0, 1fr);
  gap: 4px 14px;
  padding: 6px 12px;
}
.spa-loss {
  --spa-loss: var(--spa-warning);
  display: grid;
  grid-column: 1 / -1;
  grid-template-columns: subgrid;
}
.spa-loss[data-over=true] {
  --spa-loss: var(--spa-error);
}
.spa-loss[data-over=true] .spa-verdict {
  color: var(--spa-error);
  font-weight: 600;
}
.spa-loss .spa-track {
  position: relative;
  margin: 7px 0;
  overflow: visible;
}
.spa-loss .spa-tag {
  display: inline-block;
}
.spa-lost {
  min-width: 3px;
  border-radius: inherit;
  background: var(--spa-loss);
}
.spa-limit {
  position: absolute;
  top: -4px;
  width: 2px;
  height: 14px;
  background: var(--spa-text);
}
.spa-unlisted {
  grid-column: 1 / -1;
}
.spa-mode label {
  flex-wrap: wrap;
  max-width: 100%;
}
.spa-mode select {
  max-width: 100%;
}
.spa-mode input {
  width: 56px;
  text-align: right;
}
@container spa (max-width: 560px) {
  .spa-losses {
    grid-template-columns: minmax(0, 1fr);
    row-gap: 10px;
  }
}

/* src/style/stepping.css */
.spa-offer {
  display: flex;
  align-items: center;
  gap: 8px;
}
.spa-offer > .spa-note,
.spa-standing > .spa-note {
  font-size: 11px;
  line-height: 13px;
}
.spa-offer > .spa-note {
  max-width: 190px;
}
.spa-icon-play {
  color: var(--spa-accent);
  fill: currentColor;
  scale: 0.8;
}
.spa-toolbar {
  gap: 2px;
  padding: 2px 6px;
  border-block: 1px solid var(--spa-border);
  background: var(--spa-shade);
}
.spa-toolbar .spa-button {
  padding: 0 6px;
  border-color: transparent;
}
.spa-toolbar .spa-button:not(:hover) {
  background: none;
}
.spa-toolbar .spa-button:not([aria-label]) .spa-icon {
  color: var(--spa-accent);
}
.spa-toolbar-end {
  display: flex;
  align-items: center;
  margin-left: auto;
}
.spa-toolbar label {
  margin: 0 6px 0 0;
  padding-left: 6px;
  cursor: pointer;
}
.spa-toolbar input {
  margin: 0;
  accent-color: var(--spa-accent);
}
.spa-standing {
  row-gap: 0;
}
.spa-standing > .spa-tally {
  flex: 1 1 auto;
}
.spa-stepping .spa-frames {
  border-top: 1px solid var(--spa-border);
}
.spa-stepping .spa-frames + :is(.spa-message, .spa-remark, .spa-returned) {
  border-top: 1px solid var(--spa-border);
}
.spa-stepping .spa-frames + :is(.spa-message, .spa-remark) {
  padding-top: 8px;
}
.spa-returned {
  display: grid;
  grid-template-columns: auto minmax(0, 1fr);
  align-items: baseline;
  padding-left: 12px;
}
.spa-value[data-mark=changed] {
  background: color-mix(in srgb, var(--spa-accent) 8%, transparent);
}
.spa-printed {
  max-height: 150px;
  padding: 4px 12px;
  overflow-y: auto;
  font: var(--spa-code);
  white-space: pre-wrap;
}
.spa-log {
  max-height: 220px;
  padding-top: 4px;
  overflow-y: auto;
}
.spa-log :is(.spa-printed, .spa-message, .spa-tree) {
  max-height: none;
  padding-block: 0 2px;
}
.spa-log :is(.spa-printed, .spa-message) {
  padding-left: 44px;
}
.spa-log .spa-tree {
  padding-left: 16px;
}
.spa-panel .spa-prompt {
  display: flex;
  align-items: baseline;
  padding: 0 12px;
}
.spa-prompt::before {
  flex: none;
  width: 32px;
  color: var(--spa-accent);
  font: var(--spa-code);
  content: ">>>" / "";
}
.spa-prompt input {
  flex: 1;
  width: 0;
  margin: 4px 0 4px -4px;
  font: var(--spa-code);
}
.spa-grid thead th:not(:first-child) {
  max-width: 0;
}
.spa-grid td {
  min-width: 110px;
  max-width: 0;
  border-left: 1px solid var(--spa-border);
}
.spa-window.spa-grid tbody tr {
  background: none;
  cursor: default;
}
.spa-grid [data-fate] {
  scroll-margin-top: 24px;
}
.spa-grid [data-fate]:not([data-fate="not reached"]) {
  cursor: pointer;
}
.spa-grid [data-fate]:not([data-fate="not reached"]):hover {
  background: var(--spa-hover);
}
.spa-grid [data-fate=failed] {
  background: var(--spa-failing);
  color: var(--spa-error);
}
.spa-grid :is([data-fate=filtered], [data-fate=unfinished]) {
  color: var(--spa-faint);
  font-style: italic;
}
.spa-grid [aria-current=true] {
  box-shadow: inset 0 0 0 1.5px var(--spa-accent);
}
.spa-frames.spa-step-source {
  grid-template-columns: minmax(0, 1fr);
}
.spa-toolbar label[hidden] {
  display: none;
}
.spa-panel .spa-parts {
  margin: 0;
  padding-left: 16px;
  list-style: none;
}
.spa-parts .spa-value {
  align-items: center;
  height: 20px;
  padding-block: 0;
}
.spa-branches {
  flex: none;
  align-self: stretch;
  margin-right: -8px;
  background:
    repeating-linear-gradient(
      to right,
      transparent 0 4px,
      var(--spa-border) 4px 5px,
      transparent 5px 16px);
}
.spa-parts .spa-outcome {
  flex: 0 1 auto;
  min-width: 8ch;
  font-weight: bold;
}
.spa-parts [data-state=cause] {
  background: var(--spa-failing);
}
.spa-parts :is([data-state=cause], [data-state=fails]) .spa-outcome {
  color: var(--spa-error);
}
.spa-parts [data-state=skipped] code {
  color: var(--spa-faint);
  font-style: italic;
  font-weight: normal;
}

/* src/style/fixing.css */
.spa-icon-done {
  color: var(--spa-success);
}
.spa-primary .spa-icon {
  color: inherit;
}
.spa-headline[data-tone=success] {
  background: color-mix(in srgb, var(--spa-success) 11%, var(--spa-paper));
  box-shadow: inset 3px 0 var(--spa-success);
}
.spa-fixed-bar {
  flex-wrap: wrap;
  gap: 0 4px;
  padding: 3px 12px;
}
.spa-fixing > .spa-empty {
  padding-bottom: 0;
}
.spa-fixing .spa-bar {
  padding-block: 4px;
}
.spa-editing {
  padding-top: 8px;
  scroll-margin: 40px;
}
.spa-editor:not(:empty) {
  margin: 0 12px 4px;
  border: 1px solid var(--spa-border);
}
.spa-editor:focus-within {
  border-color: var(--spa-accent);
}
.spa-change {
  margin: 8px 12px;
  border: 1px solid var(--spa-border);
}
.spa-panel .spa-change-name {
  display: block;
  padding: 1px 8px;
  background: var(--spa-shade);
  font-weight: bold;
}
.spa-line[data-diff] {
  min-height: 20px;
  padding-left: 8px;
}
.spa-line[data-diff=added] {
  background: color-mix(in srgb, var(--spa-success) 16%, var(--spa-paper));
}
.spa-line[data-diff=removed] {
  background: var(--spa-failing);
}
.spa-line[data-diff=gap] {
  color: var(--spa-faint);
}
.spa-to-copy {
  flex: 1 0 100%;
  height: auto;
  font: var(--spa-code);
}
.spa-keeping {
  display: flex;
  flex: 1 0 100%;
  gap: 8px;
  align-items: center;
  box-sizing: border-box;
  padding: 4px 8px;
  background: var(--spa-shade);
}
.spa-tried {
  margin: 0 12px 4px;
}
.spa-tried summary {
  cursor: pointer;
}
.spa-tried ul,
.spa-overrides {
  max-height: 200px;
  margin: 0;
  padding: 0;
  overflow-y: auto;
  list-style: none;
}
.spa-tried li {
  display: grid;
  grid-template-columns: auto minmax(0, 1fr);
  gap: 0 10px;
  padding: 3px 0 3px 14px;
}
.spa-tried li + li {
  border-top: 1px solid var(--spa-border);
}
.spa-overrides li {
  display: flex;
  align-items: center;
  gap: 8px;
  padding: 4px 12px;
}
.spa-substitute input {
  flex: 1 1 200px;
  min-width: 0;
  font: var(--spa-code);
}
.spa-fixing .spa-resume {
  padding-bottom: 8px;
}
.spa-resume select {
  max-width: 100%;
}
.spa-ignoring {
  display: flex;
  align-items: center;
  gap: 6px;
}
.spa-ignoring .spa-field {
  width: 48px;
  text-align: right;
}
.spa-ignoring [type=checkbox] {
  margin: 0;
  accent-color: var(--spa-accent);
}
.jp-OutputArea-child:has(.spa-headline[data-tone=success]) + * + * :is([data-mime-type$="jupyter.stderr"], [data-mime-type$="jupyter.error"]) {
  filter: grayscale(1);
  opacity: 0.55;
}

/* src/style/sharing.css */
.spa-saved-bar,
.spa-sharing {
  border-top: 1px solid var(--spa-border);
}
.spa-saved-bar {
  border-bottom: 1px solid var(--spa-border);
}
.spa-saved-bar + .spa-stepping {
  border-bottom: 3px solid var(--spa-border);
}
.spa-saved-bar + .spa-stepping > .spa-toolbar {
  border-top: 0;
}
.spa-saved-bar select {
  max-width: 100%;
}
.spa-step-count {
  padding: 0 8px;
  font-variant-numeric: tabular-nums;
}
.spa-refusal {
  padding-top: 4px;
}
.spa-sharing input:not([type]) {
  width: 200px;
}
.spa-panel .spa-test {
  display: block;
  width: calc(100% - 24px);
  height: auto;
  margin: 6px 12px;
  padding: 4px 8px;
  font: var(--spa-code);
  white-space: pre;
  resize: vertical;
}
.spa-headline > .spa-button {
  margin-left: auto;
}

/* src/style/flow.css */
.spa-flow {
  padding: 0 10px 6px;
}
.spa-flow summary {
  cursor: pointer;
  list-style: none;
}
.spa-flow summary:hover,
.spa-flow details[open] > summary {
  background: var(--spa-hover);
}
.spa-flow .spa-icon-warning {
  color: var(--spa-warning);
}
.spa-flow-finding {
  display: flex;
  gap: 6px;
  margin-bottom: 6px;
}
.spa-flow-line {
  display: grid;
  grid-template-columns: 28% 110px minmax(0, 1fr);
}
.spa-flow-step > :not(:first-child) {
  padding-block: 2px;
}
.spa-flow-count {
  text-align: right;
  font-variant-numeric: tabular-nums;
}
.spa-flow-code {
  display: block;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}
.spa-flow-bands {
  display: flex;
}
.spa-flow-bands > * {
  min-width: 2px;
}
.spa-flow-rows {
  background: color-mix(in srgb, var(--spa-accent) 55%, transparent);
}
.spa-flow-passed {
  background: color-mix(in srgb, var(--spa-accent) 20%, transparent);
}
.spa-flow-lost {
  background: var(--spa-warning);
}
.spa-flow-unmatched {
  background: color-mix(in srgb, var(--spa-warning) 35%, transparent);
}
.spa-flow-notes {
  margin-top: 6px;
}
.spa-panel .spa-button:has(.spa-icon-flow) + .spa-button {
  margin-left: 0;
}

/* src/style/streams.css */
.spa-panel .spa-batches {
  margin: 0 12px 8px 28px;
  border-collapse: collapse;
  font-variant-numeric: tabular-nums;
}
.spa-panel .spa-batches :is(th, td) {
  padding: 1px 24px 1px 0;
  text-align: right;
}
.spa-panel .spa-batches th {
  color: var(--spa-faint);
  font-weight: normal;
}

/* src/style/index.css */

/* src/style/lab.css */
.jp-OutputArea-child:not(:has(.spa-panel)):has(+ .jp-OutputArea-child .spa-copy) {
  display: none;
}
.spa-saved {
  min-height: 1px;
}
.spa-summary-line {
  color: var(--jp-ui-font-color2);
  font: 12px / 22px var(--jp-ui-font-family);
}
.spa-summary-line > button {
  margin-left: 10px;
  padding: 0 8px;
  border: 1px solid var(--jp-border-color2);
  border-radius: var(--jp-border-radius);
  background: none;
  color: var(--jp-ui-font-color1);
  font: inherit;
  line-height: 18px;
  cursor: pointer;
}
.spa-summary-line > button:hover {
  background: var(--jp-layout-color2);
}
.spa-summary-line > button:disabled {
  opacity: 0.5;
  cursor: progress;
}
.spa-viewer {
  padding: 12px;
  overflow: auto;
}
.jp-Toolbar-item.spa-mode-item {
  align-items: center;
  gap: 4px;
  padding: 0 4px;
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}
.spa-mode-item :is(select, input) {
  height: 22px;
  border: 1px solid transparent;
  border-radius: var(--jp-border-radius);
  background: var(--jp-toolbar-background);
  color: inherit;
  font: inherit;
}
.spa-mode-item input {
  box-sizing: border-box;
  width: 42px;
  border-color: var(--jp-border-color2);
  text-align: right;
}
.spa-mode-item input[aria-invalid=true] {
  border-color: var(--jp-error-color1);
}
.spa-sidebar {
  min-width: var(--jp-sidebar-min-width);
  overflow-y: auto;
  background: var(--jp-layout-color1);
}
.spa-sidebar > .spa-panel {
  margin: 0;
  border: 0;
}
.spa-sidebar .spa-bar > .spa-title {
  margin-right: auto;
}
.spa-sidebar .spa-run {
  display: flex;
  gap: 8px;
  width: 100%;
  padding: 6px 12px;
  border-top: 1px solid var(--spa-border);
  text-align: left;
}
.spa-sidebar .spa-run:hover {
  background: var(--spa-hover);
}
.spa-sidebar .spa-run > .spa-icon {
  margin-top: 2px;
}
.spa-sidebar .spa-run .spa-note {
  display: block;
}
`,""]),e.d(r,{},{A:t})},314(a){a.exports=function(a){var r=[];return r.toString=function(){return this.map(function(r){var e="",p=void 0!==r[5];return r[4]&&(e+="@supports (".concat(r[4],") {")),r[2]&&(e+="@media ".concat(r[2]," {")),p&&(e+="@layer".concat(r[5].length>0?" ".concat(r[5]):""," {")),e+=a(r),p&&(e+="}"),r[2]&&(e+="}"),r[4]&&(e+="}"),e}).join("")},r.i=function(a,e,p,s,o){"string"==typeof a&&(a=[[null,a,void 0]]);var t={};if(p)for(var i=0;i<this.length;i++){var n=this[i][0];null!=n&&(t[n]=!0)}for(var d=0;d<a.length;d++){var l=[].concat(a[d]);p&&t[l[0]]||(void 0!==o&&(void 0===l[5]||(l[1]="@layer".concat(l[5].length>0?" ".concat(l[5]):""," {").concat(l[1],"}")),l[5]=o),e&&(l[2]&&(l[1]="@media ".concat(l[2]," {").concat(l[1],"}")),l[2]=e),s&&(l[4]?(l[1]="@supports (".concat(l[4],") {").concat(l[1],"}"),l[4]=s):l[4]="".concat(s)),r.push(l))}},r}},601(a){a.exports=function(a){return a[1]}},917(a,r,e){e.r(r);var p=e(72),s=e.n(p),o=e(825),t=e.n(o),i=e(659),n=e.n(i),d=e(56),l=e.n(d),c=e(540),x=e.n(c),g=e(113),u=e.n(g),f=e(718),b={};b.styleTagTransform=u(),b.setAttributes=l(),b.insert=n().bind(null,"head"),b.domAPI=t(),b.insertStyleElement=x(),s()(f.A,b);let m=f.A&&f.A.locals?f.A.locals:void 0;e.d(r,{},{default:m})},72(a){var r=[];function e(a){for(var e=-1,p=0;p<r.length;p++)if(r[p].identifier===a){e=p;break}return e}function p(a,p){for(var s={},o=[],t=0;t<a.length;t++){var i=a[t],n=p.base?i[0]+p.base:i[0],d=s[n]||0,l="".concat(n," ").concat(d);s[n]=d+1;var c=e(l),x={css:i[1],media:i[2],sourceMap:i[3],supports:i[4],layer:i[5]};if(-1!==c)r[c].references++,r[c].updater(x);else{var g=function(a,r){var e=r.domAPI(r);return e.update(a),function(r){r?(r.css!==a.css||r.media!==a.media||r.sourceMap!==a.sourceMap||r.supports!==a.supports||r.layer!==a.layer)&&e.update(a=r):e.remove()}}(x,p);p.byIndex=t,r.splice(t,0,{identifier:l,updater:g,references:1})}o.push(l)}return o}a.exports=function(a,s){var o=p(a=a||[],s=s||{});return function(a){a=a||[];for(var t=0;t<o.length;t++){var i=e(o[t]);r[i].references--}for(var n=p(a,s),d=0;d<o.length;d++){var l=e(o[d]);0===r[l].references&&(r[l].updater(),r.splice(l,1))}o=n}}},659(a){var r={};a.exports=function(a,e){var p=function(a){if(void 0===r[a]){var e=document.querySelector(a);if(window.HTMLIFrameElement&&e instanceof window.HTMLIFrameElement)try{e=e.contentDocument.head}catch(a){e=null}r[a]=e}return r[a]}(a);if(!p)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");p.appendChild(e)}},540(a){a.exports=function(a){var r=document.createElement("style");return a.setAttributes(r,a.attributes),a.insert(r,a.options),r}},56(a,r,e){a.exports=function(a){var r=e.nc;r&&a.setAttribute("nonce",r)}},825(a){a.exports=function(a){if("u"<typeof document)return{update:function(){},remove:function(){}};var r=a.insertStyleElement(a);return{update:function(e){var p,s,o;p="",e.supports&&(p+="@supports (".concat(e.supports,") {")),e.media&&(p+="@media ".concat(e.media," {")),(s=void 0!==e.layer)&&(p+="@layer".concat(e.layer.length>0?" ".concat(e.layer):""," {")),p+=e.css,s&&(p+="}"),e.media&&(p+="}"),e.supports&&(p+="}"),(o=e.sourceMap)&&"u">typeof btoa&&(p+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(o))))," */")),a.styleTagTransform(p,r,a.options)},remove:function(){var a;null===(a=r).parentNode||a.parentNode.removeChild(a)}}}},113(a){a.exports=function(a,r){if(r.styleSheet)r.styleSheet.cssText=a;else{for(;r.firstChild;)r.removeChild(r.firstChild);r.appendChild(document.createTextNode(a))}}}}]);