// trueup.lock: the version and the bytes that each of a project's requests for a chart stands for.

import { lstatSync } from 'node:fs';
import * as z from 'zod';
import { byText } from '../../base/collections.ts';
import { failOn, TrueupError } from '../../base/errors.ts';
import { replaceFile } from '../../base/files.ts';
import { API_VERSION } from '../../base/formats.ts';
import { isMap } from '../../objects/data/values.ts';
import { loadYamlWriter } from '../../objects/yaml/lazy.ts';
import { readDocuments } from '../files.ts';
import { problemFactory, schemaProblems } from '../schema-problems.ts';
import { addressOf, type ChartRequest } from './address.ts';

const lockedChart = z.object({
  repository: z.string(),
  name: z.string(),
  range: z.string(),
  version: z.string(),
  sha256: z.string().regex(/^[\da-f]{64}$/, 'must be 64 hexadecimal digits'),
});
const lockSchema = z.object({
  apiVersion: z.literal(API_VERSION),
  kind: z.literal('Lock'),
  charts: z.array(lockedChart),
});

export type LockedChart = z.infer<typeof lockedChart>;

export function requestKey(request: ChartRequest): string {
  return `${addressOf(request)} ${request.range}`;
}

/** Undefined if there is no such file. A broken link is an error, or the charts would quietly come unlocked. */
export async function readLock(file: string): Promise<LockedChart[] | undefined> {
  if (!lstatSync(file, { throwIfNoEntry: false })) return undefined;
  const [document, ...others] = await readDocuments(file);
  const hint = 'restore it, or delete it and run `trueup lock`';
  if (!document || others.length > 0 || !isMap(document.value))
    throw new TrueupError({ code: 'InvalidLock', file, message: 'must hold one Lock', hint });
  const problems = schemaProblems(lockSchema, document.value, problemFactory(document.origin, 'InvalidLock'));
  failOn(problems.map((problem) => ({ hint, ...problem })));
  return lockSchema.parse(document.value).charts;
}

export async function writeLock(file: string, charts: readonly LockedChart[]): Promise<void> {
  const lock = { apiVersion: API_VERSION, kind: 'Lock', charts: charts.toSorted(byText(requestKey)) };
  await replaceFile(file, `# Written by \`trueup lock\`.\n${(await loadYamlWriter()).toYaml([lock])}`);
}
