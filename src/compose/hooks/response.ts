// Checks what a hook has answered. Leaving a child out deletes it, so an answer that is in any doubt is refused whole.

import { messageOf } from '../../base/errors.ts';
import { formatPath } from '../../objects/data/path.ts';
import { NotJson, toPlain } from '../../objects/data/plain.ts';
import { selectorFlaw } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import { describeType, isMap, own, stringAt, type Fields } from '../../objects/data/values.ts';
import type { ControllerDefinition, RelatedRule } from '../definition.ts';
import { HookError } from './webhook.ts';

export interface HookEvent {
  /** The default is `Normal`. */
  readonly type?: 'Normal' | 'Warning' | undefined;
  readonly reason: string;
  readonly message: string;
}

export interface HookResponse {
  readonly children: readonly KubeObject[];
  readonly status: Fields | undefined;
  readonly labels: Readonly<Record<string, string | null>>;
  readonly annotations: Readonly<Record<string, string | null>>;
  /** Infinity for no. */
  readonly resyncAfterSeconds: number;
  readonly finalized: boolean;
  readonly events: readonly HookEvent[];
}

const MOST_CHILDREN = 10_000;
const MOST_EVENTS = 20;
const COMMON = ['status', 'resyncAfterSeconds', 'finalized', 'events'];
const RULE_FIELDS = ['apiVersion', 'resource', 'kind', 'labelSelector', 'namespaceSelector', 'namespace', 'names'];

function wrong(what: string, output?: string): never {
  throw new HookError(`the hook's answer is refused, since ${what}`, output);
}

const isText = (value: unknown): value is string => typeof value === 'string';

/** Null stands for absent, throughout. */
function read<Value>(
  fields: Fields,
  key: string,
  expected: string,
  is: (value: unknown) => value is Value,
): Value | undefined {
  const value = own(fields, key) ?? undefined;
  return value === undefined || is(value) ? value : wrong(`${key} must be ${expected}, but is ${describeType(value)}`);
}

function opened(value: unknown, known: readonly string[], isStrict: boolean): Fields {
  let response: unknown;
  try {
    response = toPlain(value, false);
  } catch (error) {
    wrong(`${error instanceof NotJson ? formatPath(error.path) || 'it' : 'it'} ${messageOf(error)}`);
  }
  if (!isMap(response)) wrong(`it must be a map, but is ${describeType(response)}`);
  const unknown = Object.keys(response).filter((key) => !known.includes(key));
  // Such as {"error": …}, which would otherwise mean that no child is wanted.
  if (unknown.length > 0 && (isStrict || unknown.length === Object.keys(response).length))
    wrong('it has fields that mean nothing here', unknown.join(', '));
  return response;
}

export function parseHookResponse(value: unknown, kind: ControllerDefinition['kind'], isStrict: boolean): HookResponse {
  const isComposite = kind === 'CompositeController';
  const list = isComposite ? 'children' : 'attachments';
  const response = opened(value, [...COMMON, list, ...(isComposite ? [] : ['labels', 'annotations'])], isStrict);
  const children: unknown[] = read(response, list, 'a list', Array.isArray) ?? [];
  if (children.length > MOST_CHILDREN) wrong(`it has more than ${MOST_CHILDREN} ${list}`);
  for (const [index, child] of children.entries()) {
    if (!isMap(child)) wrong(`${list}[${index}] is ${describeType(child)}`);
    const missing = ['apiVersion', 'kind', 'metadata.name'].find((path) => !stringAt(child, path));
    if (missing) wrong(`${list}[${index}] has no ${missing}`);
  }
  const isEdits = (edits: unknown): edits is HookResponse['labels'] =>
    isMap(edits) && Object.values(edits).every((edit) => edit === null || isText(edit));
  const isEvents = (events: unknown): events is HookEvent[] =>
    Array.isArray(events) &&
    events.every(
      (event) =>
        isText(own(event, 'reason')) &&
        isText(own(event, 'message')) &&
        ['Normal', 'Warning'].includes((own(event, 'type') ?? 'Normal') as string),
    );
  const seconds = read(response, 'resyncAfterSeconds', 'a number', (number) => typeof number === 'number') ?? 0;
  return {
    children: children as KubeObject[],
    status: read(response, 'status', 'a map', isMap),
    labels: (!isComposite && read(response, 'labels', 'a map of strings and nulls', isEdits)) || {},
    annotations: (!isComposite && read(response, 'annotations', 'a map of strings and nulls', isEdits)) || {},
    resyncAfterSeconds: seconds > 0 ? seconds : Infinity,
    finalized: read(response, 'finalized', 'true or false', (flag) => typeof flag === 'boolean') ?? false,
    events: (read(response, 'events', 'a list of {type, reason, message}', isEvents) ?? []).slice(0, MOST_EVENTS),
  };
}

export function parseCustomizeResponse(value: unknown, isStrict: boolean): RelatedRule[] {
  const rules: unknown[] =
    read(opened(value, ['relatedResources'], isStrict), 'relatedResources', 'a list', Array.isArray) ?? [];
  return rules.map((rule, index) => {
    const where = `relatedResources[${index}]`;
    if (!isMap(rule) || !stringAt(rule, 'apiVersion') || !stringAt(rule, 'resource'))
      wrong(`${where} needs an apiVersion and a resource`);
    opened(rule, RULE_FIELDS, isStrict);
    const [labelSelector, namespaceSelector] = ['labelSelector', 'namespaceSelector'].map((key) => {
      const selector = read(rule, key, 'a map', isMap);
      const flaw = selector && selectorFlaw(selector);
      return flaw ? wrong(`${where}.${key} ${flaw}`) : selector;
    });
    const namespace = read(rule, 'namespace', 'a string', isText) || undefined;
    const names = read(
      rule,
      'names',
      'a list of strings',
      (list): list is string[] => Array.isArray(list) && list.every(isText),
    );
    if (names?.length && (labelSelector ?? namespaceSelector)) wrong(`${where} has both names and a selector`);
    if (namespace && namespaceSelector) wrong(`${where} has both a namespace and a namespaceSelector`);
    const { apiVersion, resource, kind } = rule as unknown as RelatedRule;
    return {
      apiVersion,
      resource,
      kind,
      labelSelector,
      namespaceSelector,
      namespace,
      names: names?.length ? names : undefined,
    };
  });
}
