// Imports objects in this process, as from standard input.

import { expect } from 'vitest';
import { importFromPeer } from '../../src/server/import/import.ts';
import { asText } from './process.js';

export async function imported(tool, objects) {
  const { apps, notes } = await importFromPeer({
    tool,
    paths: ['-'],
    kustomizations: [],
    checkouts: [],
    stdin: [asText(objects)],
    signal: new AbortController().signal,
  });
  const said = apps.flatMap((one) => one.notes).filter(({ code }) => code !== 'ContentsUnknown');
  const printed = JSON.parse(JSON.stringify(apps.flatMap(({ app }) => app ?? [])));
  return { apps: printed, spec: printed[0]?.spec, said: said.map(({ message }) => message), notes };
}

/** Each field of `wanted` is compared whole, and the App is held only if `wanted` says so. `said` are all the notes. */
export function expectApp(result, wanted, said = []) {
  const all = { approval: undefined, suspend: undefined, ...wanted };
  expect(result.said).toEqual(said.map((part) => expect.stringContaining(part)));
  expect(Object.fromEntries(Object.keys(all).map((key) => [key, result.spec[key]]))).toEqual(all);
}

export const MANUAL = { approval: 'manual' };
export const SUSPENDED = { suspend: true };
