import { isMap, own } from './data/values.ts';

interface SelectorRequirement {
  readonly key: string;
  readonly operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist';
  readonly values?: readonly string[] | undefined;
}

/** As in Kubernetes: every part must hold, and an empty selector matches everything. */
export interface LabelSelector {
  readonly matchLabels?: Readonly<Record<string, string>> | undefined;
  readonly matchExpressions?: readonly SelectorRequirement[] | undefined;
}

export function matches(
  selector: LabelSelector | undefined,
  labels: Readonly<Record<string, string>> | undefined,
): boolean {
  return unmetRequirement(selector, labels) === undefined;
}

/** The first part of the selector that does not hold, as kubectl spells it. */
export function unmetRequirement(
  selector: LabelSelector | undefined,
  labels: Readonly<Record<string, string>> | undefined,
): string | undefined {
  for (const [key, value] of Object.entries(selector?.matchLabels ?? {}))
    if (own(labels, key) !== value) return `${key}=${value}`;
  for (const requirement of selector?.matchExpressions ?? []) {
    const { key, operator, values } = requirement;
    const value = own(labels, key) as string | undefined;
    const isListed = value !== undefined && (values?.includes(value) ?? false);
    if (operator === 'Exists' && value === undefined) return requirementText(requirement);
    if (operator === 'DoesNotExist' && value !== undefined) return requirementText(requirement);
    if ((operator === 'In' && !isListed) || (operator === 'NotIn' && isListed)) return requirementText(requirement);
  }
  return undefined;
}

/** The selector as a request's `labelSelector`. */
export function selectorText({ matchLabels = {}, matchExpressions = [] }: LabelSelector): string {
  const labels = Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`);
  return [...labels, ...matchExpressions.map(requirementText)].join(',');
}

function requirementText({ key, operator, values }: SelectorRequirement): string {
  if (operator === 'Exists') return key;
  return operator === 'DoesNotExist' ? `!${key}` : `${key} ${operator.toLowerCase()} (${values?.join(',')})`;
}

export function isEmptySelector({ matchLabels, matchExpressions }: LabelSelector): boolean {
  return Object.keys(matchLabels ?? {}).length + (matchExpressions?.length ?? 0) === 0;
}

/** Why a value is not a valid selector. The check is strict, because a misread selector would match everything. */
export function selectorError(value: unknown): string | undefined {
  if (!isMap(value)) return 'must be a map';
  const unknown = Object.keys(value).find((key) => key !== 'matchLabels' && key !== 'matchExpressions');
  if (unknown) return `has the key ${unknown}, but takes only matchLabels and matchExpressions`;
  const [labels, expressions] = [value.matchLabels ?? {}, value.matchExpressions ?? []];
  if (!isMap(labels) || Object.values(labels).some((label) => typeof label !== 'string'))
    return 'must have strings in matchLabels';
  if (!Array.isArray(expressions)) return 'must have a list as matchExpressions';
  for (const expression of expressions) {
    const [key, operator] = [own(expression, 'key'), own(expression, 'operator')];
    const values = own(expression, 'values') ?? [];
    const takesValues = operator === 'In' || operator === 'NotIn';
    if (typeof key !== 'string' || !(takesValues || operator === 'Exists' || operator === 'DoesNotExist'))
      return 'must give each expression a key, and the operator In, NotIn, Exists or DoesNotExist';
    if (!Array.isArray(values) || values.some((item) => typeof item !== 'string') || takesValues !== values.length > 0)
      return 'must give In and NotIn a list of strings as values, and the other operators none';
  }
  return undefined;
}
