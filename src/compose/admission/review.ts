// One call of one hook: from the API server's request to a verdict that holds no value of a Secret.

import { problemsOf, type Problem } from '../../base/errors.ts';
import type { Schema } from '../../objects/crd.ts';
import { parseJson, stringifyJson } from '../../objects/data/json.ts';
import { formatPath } from '../../objects/data/path.ts';
import { at, copyOf, equal, isMap } from '../../objects/data/values.ts';
import { scrubberFor } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { HookError } from '../hooks/errors.ts';
import { redactedProblems } from '../hooks/redact.ts';
import type { AdmissionHook, AdmissionOperation } from './hook.ts';
import { jsonPatch, type PatchOperation } from './json-patch.ts';

export interface Review {
  readonly operation: AdmissionOperation;
  /** For `DELETE`, the stored object. */
  readonly object: KubeObject;
  /** Only for `UPDATE`. */
  readonly oldObject: KubeObject | undefined;
  readonly user: { readonly username: string; readonly groups: readonly string[] };
  readonly dryRun: boolean;
}

export interface AdmissionVerdict {
  /** The request is allowed if there are none. */
  readonly denials: readonly string[];
  readonly warnings: readonly string[];
  /** The object after the patch. These two may hold a Secret's values, and are never logged. */
  readonly object: KubeObject;
  readonly patch: readonly PatchOperation[];
  /** Why the hook gave no answer. Its failure policy has then made this a denial or a warning. */
  readonly failure?: readonly Problem[];
  /** What the hook threw, for a test. It has not been scrubbed. */
  readonly thrown?: unknown;
}

type Answer = Pick<AdmissionVerdict, 'denials' | 'warnings'>;

const IDENTITY = ['apiVersion', 'kind', 'metadata.namespace'];

export async function review(hook: AdmissionHook, request: Review, signal?: AbortSignal): Promise<AdmissionVerdict> {
  const { object, oldObject } = request;
  const draft = copyOf(object);
  // The draft counts too, for the values that a mutation has put in it.
  const scrubber = () => scrubberFor([object, oldObject, isMap(draft.metadata) ? draft : undefined]);
  const unchanged = { object, patch: [] };
  try {
    const run = hook.type === 'mutate' ? mutate : validate;
    const { denials, warnings, ...changes } = await run(hook, request, draft, signal);
    const scrub = denials.length + warnings.length > 0 ? scrubber() : String;
    return { ...unchanged, ...changes, denials: denials.map(scrub), warnings: warnings.map(scrub) };
  } catch (error) {
    const failure = redactedProblems(error, scrubber());
    const messages = failure.map(({ message }) => message);
    const failed = { ...unchanged, failure, thrown: error instanceof HookError ? error.thrown : error };
    return hook.failurePolicy === 'Fail'
      ? { ...failed, denials: messages, warnings: [] }
      : { ...failed, denials: [], warnings: messages.map((text) => `${hook.name} was skipped: ${text}`) };
  }
}

async function validate(
  hook: AdmissionHook,
  request: Review,
  draft: KubeObject,
  signal?: AbortSignal,
): Promise<Answer> {
  const { operation, object, oldObject } = request;
  const [parsed, old] = await Promise.all([parse(hook.spec, draft), oldObject && parse(hook.spec, copyOf(oldObject))]);
  // As in Kubernetes, a spec that is stored already does not block a request that leaves it as it is.
  const isStored = operation === 'DELETE' || (oldObject !== undefined && equal(object.spec, oldObject.spec));
  if (parsed.issues.length > 0 && !isStored) return { denials: parsed.issues, warnings: [] };
  return answerIn(hook, await hook.call({ ...request, object: parsed.object, oldObject: old?.object }, signal));
}

/** The hook gets the object as it was sent. Parsing it would drop the fields that its schema does not know. */
async function mutate(
  hook: AdmissionHook,
  request: Review,
  draft: KubeObject,
  signal?: AbortSignal,
): Promise<Answer & Partial<AdmissionVerdict>> {
  const { object, oldObject } = request;
  if (hook.spec) draft.spec ??= {};
  let answer: Answer;
  try {
    answer = answerIn(hook, await hook.call({ ...request, object: draft, oldObject: copyOf(oldObject) }, signal));
  } catch (error) {
    // A hook most often throws for a field that is missing, which the schema says better.
    const { issues } = await parse(hook.spec, copyOf(object));
    if (issues.length === 0 || hook.failurePolicy === 'Ignore') throw error;
    return { denials: [...issues, ...problemsOf(error).map(({ message }) => message)], warnings: [] };
  }
  if (answer.denials.length > 0) return answer;
  if (object.spec === undefined && equal(draft.spec, {})) delete draft.spec;
  // As JSON, a field that was set to undefined is removed, and a Date is its text.
  const mutated = parseJson(stringifyJson(draft)) as KubeObject;
  const fixed = object.metadata.name ? [...IDENTITY, 'metadata.name'] : IDENTITY;
  const changed = fixed.find((path) => at(object, path) !== at(mutated, path));
  if (changed) throw new HookError('InvalidHookResponse', `mutate has changed ${changed}, which it may not`);
  return { ...answer, object: mutated, patch: jsonPatch(object, mutated) };
}

/** The object with its spec parsed, or as it is if that does not fit the schema. */
async function parse(
  schema: Schema | undefined,
  object: KubeObject,
): Promise<{ object: KubeObject; issues: string[] }> {
  const result = await schema?.['~standard'].validate(object.spec ?? {});
  if (!result?.issues) return { object: result ? { ...object, spec: result.value } : object, issues: [] };
  const issues = result.issues.map(({ path = [], message }) => {
    const steps = path.map((step) => (isMap(step) ? step.key : step) as string);
    return `${formatPath(['spec', ...steps])}: ${message}`;
  });
  return { object, issues };
}

/** Strict, since `return false` or `{ allowed: false }` must never be taken for consent. */
function answerIn({ type }: AdmissionHook, result: unknown): Answer {
  const invalid = (message: string): HookError => new HookError('InvalidHookResponse', `${type} ${message}`);
  if (result === undefined) return { denials: [], warnings: [] };
  if (
    !isMap(result) ||
    result instanceof Error ||
    Object.keys(result).some((key) => key !== 'deny' && key !== 'warnings')
  )
    throw invalid(
      `must ${type === 'mutate' ? 'change the object in place, and ' : ''}return nothing or { deny, warnings }`,
    );
  const texts = (key: string): string[] => {
    const list: unknown[] = result[key] === undefined ? [] : [result[key]].flat();
    if (list.every((text): text is string => typeof text === 'string' && text !== '')) return list;
    throw invalid(`must return a message or a list of messages as ${key}`);
  };
  return { denials: texts('deny'), warnings: texts('warnings') };
}
