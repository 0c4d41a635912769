// A random name could never be found again. An object that runs once and has only `generateName` is named after a hash
// of its declaration instead, so it is created once for each change of that. Pure.

import { hash } from 'node:crypto';
import { stringifyJson } from './data/json.ts';
import { at, stringAt } from './data/values.ts';
import { hookSpecOf } from './hooks.ts';
import { isBuiltInGroup, splitApiVersion } from './identity.ts';
import type { KubeObject } from './types.ts';

const SUFFIX_LENGTH = 8;
/** A Job's name becomes a label's value. */
const LONGEST_NAME = 63;

/** Undefined unless the object asks for a name, and is a Job, a Pod, a hook or a custom resource such as a workflow. */
function prefixOf(object: unknown): string | undefined {
  const prefix = stringAt(object, 'metadata.generateName')?.slice(0, LONGEST_NAME - SUFFIX_LENGTH);
  if (!prefix) return undefined;
  const isBuiltIn = isBuiltInGroup(splitApiVersion(stringAt(object, 'apiVersion') ?? '').group);
  return !isBuiltIn || ['Job', 'Pod'].includes(stringAt(object, 'kind') ?? '') || hookSpecOf(object)
    ? prefix
    : undefined;
}

/** Whether the object's name is ours to choose: it has none yet, or one that was made here. */
export function hasGeneratedName(object: unknown): boolean {
  const [prefix, name] = [prefixOf(object), at(object, 'metadata.name')];
  if (!prefix || !name) return prefix !== undefined;
  return typeof name === 'string' && name.startsWith(prefix) && /^[\da-f]{8}$/.test(name.slice(prefix.length));
}

/** Names the object in place. `metadata` comes out with its keys in one order, whether or not it had a name. */
export function generateName(object: KubeObject): void {
  const { name: _, namespace, ...rest } = object.metadata;
  const name = nameWithSuffix(object, hash('sha256', stringifyJson({ ...object, metadata: rest }), 'hex'));
  object.metadata = { ...rest, name, ...(namespace && { namespace }) };
}

export function nameWithSuffix(object: KubeObject, digest: string): string {
  return `${prefixOf(object)}${digest.slice(0, SUFFIX_LENGTH)}`;
}
