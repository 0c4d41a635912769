// The rules of placement and overrides, and what each of them selects.

import { failOn, type Problem } from '../base/errors.ts';
import { nearest } from '../base/nearest.ts';
import { formatPath, type Path } from '../objects/data/path.ts';
import type { JsonObject } from '../objects/data/values.ts';
import { isKindCalled, refOf } from '../objects/identity.ts';
import { matches, selectorError, unmetRequirement, type LabelSelector } from '../objects/selectors.ts';
import type { KubeObject } from '../objects/types.ts';
import { ignoredPathError } from '../objects/validate.ts';
import { COMPONENT_ANNOTATION, FIELD_MANAGER } from '../objects/well-known.ts';

type Optional<Shape> = { readonly [Key in keyof Shape]?: Shape[Key] | undefined };

type Effect = 'NoSchedule' | 'PreferNoSchedule' | 'NoExecute';

export interface Taint extends Optional<{ value: string }> {
  readonly key: string;
  readonly effect: Effect;
}

export interface Candidate extends Optional<{ labels: Readonly<Record<string, string>>; taints: readonly Taint[] }> {
  readonly name: string;
}

type ResourceSelector = Optional<{
  apiVersion: string;
  kind: string;
  namespace: string;
  name: string;
  component: string;
  labelSelector: LabelSelector;
}>;
export type ClusterChoice = Optional<{ clusters: readonly string[]; clusterSelector: LabelSelector }>;
export type ReplicaWeight = Optional<{ weight: number; min: number; max: number }>;

export type PlacementRule = ClusterChoice &
  Optional<{
    resources: readonly ResourceSelector[];
    tolerations: readonly Optional<{ key: string; operator: 'Equal' | 'Exists'; value: string; effect: Effect }>[];
    maxClusters: number;
    replicas: {
      readonly mode: 'duplicate' | 'divide';
      readonly clusters?: Readonly<Record<string, ReplicaWeight>> | undefined;
    };
  }>;

export type ImageOverride = Optional<{
  container: string;
  from: string;
  registry: string;
  repository: string;
  tag: string;
  digest: string;
}>;

export type OverrideRule = ClusterChoice &
  Optional<{
    resources: readonly ResourceSelector[];
    jsonPatch: readonly JsonObject[];
    merge: JsonObject;
    image: ImageOverride;
  }>;

export type IgnoreRule = Optional<{
  resources: readonly ResourceSelector[];
  paths: readonly string[];
  managers: readonly string[];
}>;

export interface PlacementRules extends Optional<{
  placement: readonly PlacementRule[];
  overrides: readonly OverrideRule[];
  /** These hold whatever an override does to an object's annotations. */
  ignore: readonly IgnoreRule[];
}> {
  /** Where a rule was written, by its path in these rules. */
  readonly placeOf?: (path: Path) => Pick<Problem, 'file' | 'line'>;
}

export function problemIn(
  { placeOf }: Pick<PlacementRules, 'placeOf'>,
  path: Path,
  message: string,
  hint?: string,
): Problem {
  return {
    code: 'InvalidProject',
    ...placeOf?.(path),
    message: `${formatPath(path)} ${message}`,
    ...(hint && { hint }),
  };
}

/** With no `resources`, a rule is about every object. `appNamespace` is the namespace of objects that name none. */
export function selectsObject(
  { resources }: Pick<PlacementRule, 'resources'>,
  object: KubeObject,
  appNamespace: string,
): boolean {
  const { metadata } = object;
  return (
    resources?.some(
      ({ apiVersion = object.apiVersion, kind, namespace, name = metadata.name, component, labelSelector }) =>
        name === metadata.name &&
        apiVersion === object.apiVersion &&
        (kind === undefined || isKindCalled(refOf(object), kind)) &&
        (namespace === undefined || namespace === (metadata.namespace || appNamespace)) &&
        (component === undefined || component === metadata.annotations?.[COMPONENT_ANNOTATION]) &&
        matches(labelSelector, metadata.labels),
    ) ?? true
  );
}

/** Undefined if the cluster is selected. */
export function whyNotSelected(
  { clusters, clusterSelector }: ClusterChoice,
  { name, labels }: Candidate,
): string | undefined {
  if (clusters && !clusters.includes(name)) return 'it is not among the clusters listed';
  const unmet = unmetRequirement(clusterSelector, labels);
  return unmet && `its labels do not meet ${unmet}`;
}

export function untolerated(
  { tolerations = [] }: PlacementRule,
  { taints = [] }: Candidate,
  effect: Effect,
): Taint | undefined {
  const isTolerated = (taint: Taint): boolean =>
    tolerations.some(
      ({ key, operator = 'Equal', value = '', effect: tolerated = taint.effect }) =>
        tolerated === taint.effect &&
        (operator === 'Exists' ? !key || key === taint.key : key === taint.key && value === (taint.value ?? '')),
    );
  return taints.find((taint) => taint.effect === effect && !isTolerated(taint));
}

/** A misspelt label must not quietly take objects, or a canary, away. */
export function choiceProblems(
  rules: Pick<PlacementRules, 'placeOf'>,
  path: Path,
  choice: ClusterChoice,
  clusters: readonly Candidate[],
  alsoNamed: readonly string[] = [],
): Problem[] {
  const names = clusters.map(({ name }) => name);
  const unknown = [...(choice.clusters ?? []), ...alsoNamed].filter((name) => !names.includes(name));
  const error = choice.clusterSelector && selectorError(choice.clusterSelector);
  if (error) return [problemIn(rules, [...path, 'clusterSelector'], error)];
  if (unknown.length > 0)
    return unknown.map((name) =>
      problemIn(rules, path, `names ${name}, which is not a cluster`, `did you mean ${nearest(name, names)}?`),
    );
  return clusters.some((cluster) => !whyNotSelected(choice, cluster))
    ? []
    : [problemIn(rules, path, 'selects no cluster')];
}

export function checkRules(rules: PlacementRules, clusters: readonly Candidate[]): void {
  const ofPlacement = (rules.placement ?? []).flatMap((rule, index) => {
    const path = ['placement', index];
    const shares = Object.entries(rule.replicas?.clusters ?? {});
    const crossed = shares.filter(([, { min = 0, max = Infinity }]) => min > max);
    return [
      ...choiceProblems(rules, path, rule, clusters, Object.keys(rule.replicas?.clusters ?? {})),
      ...selectorProblems(rules, path, rule),
      ...crossed.map(([name]) => problemIn(rules, [...path, 'replicas', 'clusters', name], 'has a min above its max')),
      ...(shares.length > 0 && rule.replicas?.mode !== 'divide'
        ? [problemIn(rules, [...path, 'replicas', 'clusters'], 'needs the mode divide')]
        : []),
    ];
  });
  const ofOverrides = (rules.overrides ?? []).flatMap((rule, index) => [
    ...choiceProblems(rules, ['overrides', index], rule, clusters),
    ...overrideProblems(rules, ['overrides', index], rule),
  ]);
  failOn([...ofPlacement, ...ofOverrides]);
}

type Places = Pick<PlacementRules, 'placeOf'>;

export function overrideProblems(places: Places, path: Path, rule: OverrideRule): Problem[] {
  const isOne = [rule.jsonPatch, rule.merge, rule.image].filter(Boolean).length === 1;
  return [
    ...selectorProblems(places, path, rule),
    ...(isOne ? [] : [problemIn(places, path, 'needs exactly one of jsonPatch, merge and image')]),
  ];
}

export function ignoreProblems(places: Places, path: Path, rule: IgnoreRule): Problem[] {
  const { paths = [], managers = [] } = rule;
  const errors = [
    ...paths.map(ignoredPathError),
    paths.length + managers.length === 0 && 'needs paths or managers',
    managers.includes(FIELD_MANAGER) && `cannot ignore the manager ${FIELD_MANAGER}`,
  ];
  return [
    ...selectorProblems(places, path, rule),
    ...errors.flatMap((error) => (error ? problemIn(places, path, error) : [])),
  ];
}

function selectorProblems(places: Places, path: Path, { resources = [] }: Pick<PlacementRule, 'resources'>): Problem[] {
  return resources.flatMap(({ labelSelector = {} }, index) => {
    const error = selectorError(labelSelector);
    return error ? problemIn(places, [...path, 'resources', index, 'labelSelector'], error) : [];
  });
}
