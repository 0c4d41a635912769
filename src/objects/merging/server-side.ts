// A local model of server-side apply, for previews that the server cannot give. With no schema at hand, it
// learns from the live object's `managedFields` which lists are keyed and which maps are atomic.

import { child } from '../data/path.ts';
import { isMap, own, put } from '../data/values.ts';
import { fieldFrom, fieldsOf, findStep, toFieldsV1, type FieldPath } from '../fields.ts';
import type { FieldsV1, KubeObject } from '../types.ts';

function shapeOf(live: KubeObject): FieldsV1 {
  return toFieldsV1(fieldsOf(...(live.metadata.managedFields ?? [])));
}

function itemSteps(shape: FieldsV1 | undefined): string[] {
  return Object.keys(shape ?? {}).filter((step) => /^[kv]:/.test(step));
}

function isAtomic(shape: FieldsV1 | undefined): boolean {
  return shape !== undefined && Object.keys(shape).length === 0;
}

/** `declared` laid over `live`. Nothing is removed, except from a value that is replaced whole. */
export function mergeDeclared(live: KubeObject, declared: KubeObject, shapeFrom: KubeObject = live): KubeObject {
  return mergeValue(live, declared, shapeOf(shapeFrom)) as KubeObject;
}

function mergeValue(live: unknown, declared: unknown, shape: FieldsV1 | undefined): unknown {
  if (isMap(live) && isMap(declared)) {
    if (isAtomic(shape) && Object.keys(declared).length > 0) return declared;
    const merged = { ...live };
    for (const [key, value] of Object.entries(declared))
      put(merged, key, mergeValue(own(live, key), value, shape?.[`f:${key}`]));
    return merged;
  }
  const steps = itemSteps(shape);
  if (!Array.isArray(live) || !Array.isArray(declared) || steps.length === 0) return declared;
  const merged: unknown[] = [...declared];
  const matched = new Set<unknown>();
  for (const step of steps) {
    const [from, to] = [findStep(live, step), findStep(declared, step)];
    if (from === undefined || to === undefined) continue;
    merged[Number(to)] = mergeValue(child(live, from), child(declared, to), shape?.[step]);
    matched.add(from);
  }
  return [...merged, ...live.filter((_, index) => !matched.has(index))];
}

/** The outermost fields of `live` that `declared` does not mention: defaults, and what others added. */
export function undeclaredFields(live: KubeObject, declared: KubeObject): FieldPath[] {
  const found: FieldPath[] = [];
  const visit = (liveValue: unknown, declaredValue: unknown, shape: FieldsV1 | undefined, steps: string[]): void => {
    if (isAtomic(shape)) return;
    for (const step of isMap(liveValue) ? Object.keys(liveValue).map((key) => `f:${key}`) : itemSteps(shape)) {
      const [from, to] = [findStep(liveValue, step), findStep(declaredValue, step)];
      if (from === undefined) continue;
      if (to === undefined) found.push(fieldFrom([...steps, step]));
      else visit(child(liveValue, from), child(declaredValue, to), shape?.[step], [...steps, step]);
    }
  };
  visit(live, declared, shapeOf(live), []);
  return found;
}
