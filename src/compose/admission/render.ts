// `controller render`: what the admission hooks would do to the objects in some files.

import { failOn, type Problem } from '../../base/errors.ts';
import { kindKeyOf, objectKey, refOf } from '../../objects/identity.ts';
import { holdsSecrets } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { AdmissionHook } from './hook.ts';
import type { PatchOperation } from './json-patch.ts';
import { admitOffline, DEFAULT_USER } from './offline.ts';
import type { Review } from './review.ts';

export interface RenderAdmissionOptions {
  /** What the cluster holds now. An object that is among these is updated, and one that is only among these is deleted. */
  readonly stored: readonly KubeObject[];
  readonly user: Partial<Review['user']>;
  readonly onCall: (call: RenderedCall) => void;
  readonly signal: AbortSignal;
}

/** What one hook said of one object. It holds no value of a Secret. */
export interface RenderedCall {
  readonly object: KubeObject;
  readonly operation: Review['operation'];
  readonly hook: AdmissionHook;
  readonly skipped: string | undefined;
  readonly isDenied: boolean;
  readonly warnings: readonly string[];
  readonly patch: readonly PatchOperation[];
}

/** Throws every denial. `admitted` has the objects after their mutations: the very same ones where nothing has changed. */
export async function renderAdmission(
  hooks: readonly AdmissionHook[],
  objects: readonly KubeObject[],
  { stored, user: given, onCall, signal }: RenderAdmissionOptions,
): Promise<{ admitted: KubeObject[]; isAnyMatched: boolean }> {
  const user = {
    username: given.username ?? DEFAULT_USER.username,
    groups: [...(given.groups ?? []), ...DEFAULT_USER.groups],
  };
  const [old, wanted] = [new Map(stored.map((one) => [objectKey(one), one])), new Set(objects.map(objectKey))];
  const all = [...objects, ...stored];
  const calls: RenderedCall[] = [];
  const problems: Problem[] = [];

  const admit = async (
    operation: Review['operation'],
    object: KubeObject,
    oldObject?: KubeObject,
  ): Promise<KubeObject> => {
    const ofKind = hooks.filter(({ rule }) => kindKeyOf(rule) === kindKeyOf(object));
    // Only a server can convert between versions.
    const others = ofKind.filter(({ rule, subresource }) => subresource ?? rule.apiVersion !== object.apiVersion);
    const said = { object, operation, skipped: undefined, isDenied: false, warnings: [], patch: [] };
    calls.push(
      ...others.map((hook) => ({ ...said, hook, skipped: `it takes ${hook.subresource ?? hook.rule.apiVersion}` })),
    );
    const request = { operation, object, oldObject, user, dryRun: true };
    const result = await admitOffline(
      ofKind.filter((hook) => !others.includes(hook)),
      request,
      all,
      signal,
    );
    const isSensitive = [object, result.object].some(holdsSecrets);
    for (const { hook, skipped, verdict: { denials = [], warnings = [], patch = [], failure } = {} } of result.calls) {
      const shown = isSensitive ? patch.map(({ op, path }) => ({ op, path })) : patch;
      calls.push({ ...said, hook, skipped, isDenied: denials.length > 0, warnings, patch: shown });
      const code = failure?.[0]?.code ?? 'AdmissionDenied';
      problems.push(
        ...denials.map((text) => ({ code, object: refOf(object), message: `denied by ${hook.name}: ${text}` })),
      );
    }
    return result.calls.some(({ verdict }) => verdict?.patch.length) ? result.object : object;
  };

  const admitted: KubeObject[] = [];
  for (const object of objects) {
    const oldObject = old.get(objectKey(object));
    admitted.push(await admit(oldObject ? 'UPDATE' : 'CREATE', object, oldObject));
  }
  for (const [key, object] of old) if (!wanted.has(key)) await admit('DELETE', object);
  calls.forEach(onCall);
  failOn(problems);
  return { admitted, isAnyMatched: calls.length > 0 };
}
