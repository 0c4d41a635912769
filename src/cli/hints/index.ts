// The layers below the command line know nothing of its flags, and word their problems without them. The tables in
// this folder put the flags in, by the problem's code, at the moment a problem is printed.

import type { Problem } from '../../base/errors.ts';
import { app } from './app.ts';
import { compose } from './compose.ts';
import { engine } from './engine.ts';
import { hub } from './hub.ts';
import { importing } from './import.ts';
import { kube } from './kube.ts';
import { sources } from './sources.ts';
import { state } from './state.ts';
import { sync } from './sync.ts';
import type { Hints } from './types.ts';

export const HINT_TABLES: readonly Hints[] = [app, compose, engine, hub, importing, kube, sources, state, sync];

export function withFlags(problem: Problem): Problem {
  const { code } = problem;
  const hint = HINT_TABLES.find((table) => Object.hasOwn(table, code))?.[code];
  const worded = { ...problem, ...(typeof hint === 'string' ? { hint } : hint?.(problem)) };
  return { ...worded, message: withConsentFlag(worded.message, code) };
}

/** Ends the reason for keeping an object with the flag that would delete the object, if there is one. */
function withConsentFlag(reason: string, code: string | undefined): string {
  return code === 'DataLoss' ? `${reason}; --allow-data-loss deletes it` : reason;
}

const PROBLEM_LISTS = new Set(['errors', 'warnings', 'problems']);

/** A JSON document or a log entry, with the flags put into every problem, change and outcome in it. */
export function withFlagsThroughout<T>(value: T): T {
  if (Array.isArray(value)) return value.map(withFlagsThroughout) as T;
  // Kubernetes objects, and the values in a diff's `fields`, are the user's data.
  if (!isRecord(value) || 'metadata' in value) return value;
  const code = typeof value.code === 'string' ? value.code : undefined;
  const entries = Object.entries(value).map(([key, inner]): [string, unknown] => {
    if (key === 'fields') return [key, inner];
    if (typeof inner === 'string')
      return [key, key === 'reason' || key === 'note' ? withConsentFlag(inner, code) : inner];
    if (key === 'notes' && Array.isArray(inner)) return [key, notesWithFlags({ notes: inner, code })];
    if (PROBLEM_LISTS.has(key) && Array.isArray(inner))
      return [key, inner.map((item: Problem) => (isRecord(item) && 'code' in item ? withFlags(item) : item))];
    return [key, withFlagsThroughout(inner)];
  });
  return Object.fromEntries(entries) as T;
}

/** The first note of a change is its reason. */
export function notesWithFlags({ notes, code }: { notes: readonly string[]; code?: string | undefined }): string[] {
  return notes.map((note, index) => (index === 0 ? withConsentFlag(note, code) : note));
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
