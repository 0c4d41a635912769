// Helm renders a copy of the chart, with three more templates. They do what `helm template` has no flag for: set the
// release's revision, print the notes, and tell which subcharts are enabled.

import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import { TrueupError } from '../../../base/errors.ts';
import { CRD_FILE, type Chart } from './chart.ts';

/** What the chart sees in `.Release`. */
export interface ReleaseFacts {
  readonly revision: number;
  readonly isUpgrade: boolean;
}

/** Helm renders the deepest template first, and `.Release` is one map that all of them share. */
const RELEASE_TEMPLATE = `templates/${'0/'.repeat(32)}trueup.yaml`;
const REPORT_TEMPLATE = 'templates/trueup-report.yaml';
const REPORT = /^---\n# Source: .*\/templates\/trueup-report\.yaml\n# (.*)\n*/gm;

/** With `isLater`, the chart sees another time, which shows the values that depend on it. */
export function writeChartCopy(chart: Chart, folder: string, facts: ReleaseFacts, isLater = false): void {
  const files = new Map<string, Buffer | string>(chart.files);
  for (const [path, bytes] of isLater ? chart.files : [])
    if (/(^|\/)templates\//.test(path) && bytes.includes('now')) files.set(path, withLaterNow(bytes.toString()));
  const settings = { Revision: facts.revision, IsUpgrade: facts.isUpgrade, IsInstall: !facts.isUpgrade };
  const assignments = Object.entries(settings).map(([key, value]) => `{{- $_ := set .Release "${key}" ${value} -}}`);
  files.set(RELEASE_TEMPLATE, assignments.join(''));
  for (const [index, { place, files: own }] of chart.parts.entries()) {
    const hasNotes = place === '' && own.has('templates/NOTES.txt');
    const notes = hasNotes ? '{{ include (print .Template.BasePath "/NOTES.txt") . | b64enc }}' : '';
    if (hasNotes || [...own.keys()].some((path) => CRD_FILE.test(path)))
      files.set(place + REPORT_TEMPLATE, `# ${index},${notes}\n`);
  }
  for (const [path, content] of files) {
    const file = join(folder, path);
    if (!file.startsWith(folder + sep))
      throw new TrueupError({ code: 'InvalidSource', file: chart.path, message: 'has a file outside the chart' });
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
  }
}

function withLaterNow(template: string): string {
  const later = (token: string): string => (token === 'now' ? '(now | dateModify "9601h1m1s")' : token);
  return template.replace(/\{\{.*?\}\}/gs, (action) => action.replace(/"(?:[^"\\]|\\.)*"|`[^`]*`|[\w.$]+/g, later));
}

/** Takes the reports of the added templates out of what Helm has printed. */
export function readReports(chart: Chart, output: string): { manifest: string; notes: string; crdsOf: string[] } {
  const reports = [...output.matchAll(REPORT)].map(([, report = '']) => report.split(','));
  const parts = chart.parts.filter((_, index) => reports.some(([part]) => part === String(index)));
  return {
    manifest: output.replace(REPORT, ''),
    notes: Buffer.from(reports.find(([, notes]) => notes)?.[1] ?? '', 'base64')
      .toString()
      .trim(),
    crdsOf: parts
      .filter(({ files }) => [...files.keys()].some((path) => CRD_FILE.test(path)))
      .map(({ place }) => place),
  };
}
