// The RBAC rules that a sync needs for one app. Pure.

import { sortedUnique } from '../../base/collections.ts';
import { syncRecordName, type App, type DesiredObject } from '../../engine/index.ts';
import {
  AUTOSCALERS,
  CLAIMS,
  CRDS,
  EVENTS,
  NAMESPACES,
  PODS,
  REPLICA_SETS,
  SECRETS,
  VOLUMES,
} from '../../kube/resource.ts';
import type { Lookup } from '../../objects/chart-render.ts';
import { stringAt } from '../../objects/data/values.ts';
import { isBuiltInGroup, splitApiVersion } from '../../objects/identity.ts';
import { podTemplatePath } from '../../objects/pods.ts';
import { leaseRules, RBAC, READ_VERBS, type PolicyRule } from '../../runtime/index.ts';
import type { SyncOptions } from '../options.ts';

const WRITE = ['create', 'delete', 'patch'];
/** Before it prunes an object, trueup looks for data that the garbage collector would delete with it. */
const OWNABLE_DATA = [CLAIMS, NAMESPACES, VOLUMES, CRDS];

export function rulesFor(
  app: App,
  desired: readonly DesiredObject[],
  options: SyncOptions,
  hooks: readonly DesiredObject[] = [],
): PolicyRule[] {
  const namespaces = sortedUnique(
    [app.namespace],
    [...desired, ...hooks].flatMap(({ ref }) => ref.namespace || []),
  );
  const waits =
    options.wait ||
    options.rollbackOnFailure ||
    hooks.length > 0 ||
    desired.some(({ dependsOn, componentNeeds, wave }) => dependsOn ?? componentNeeds ?? wave);

  const inEachNamespace = (namespace: string): PolicyRule[] => [
    { resource: NAMESPACES, namespace, verbs: ['get'], name: namespace },
    { resource: CLAIMS, namespace, verbs: ['list'] },
    ...(options.reportOnly ? [] : [{ resource: EVENTS, namespace, verbs: ['create', 'patch'] }]),
  ];
  return [
    ...recordRules(app, options),
    ...namespaces.flatMap(inEachNamespace),
    ...desired.flatMap((item) => objectRules(item, options, waits)),
    ...hooks.flatMap((hook) => hookRules(hook, options)),
    ...[...new Set(desired.map(({ origin }) => origin?.render))]
      .flatMap((one) => one?.record.lookups ?? [])
      .map(lookupRule),
  ];
}

/** A revision's Secrets are numbered, so these rules cannot be narrowed by name. */
function recordRules(app: App, { reportOnly }: SyncOptions): PolicyRule[] {
  const { namespace } = app;
  if (reportOnly) return [{ resource: SECRETS, namespace, verbs: READ_VERBS }];
  return [
    { resource: SECRETS, namespace, verbs: [...READ_VERBS, ...WRITE, 'update'] },
    ...leaseRules(namespace, app.parent),
    ...leaseRules(namespace, syncRecordName(app).name),
  ];
}

function objectRules(item: DesiredObject, { policy: { replace } }: SyncOptions, waits: boolean): PolicyRule[] {
  const { resource, kind, object } = item;
  const { namespace, name } = item.ref;
  const isWorkload = podTemplatePath(kind) !== undefined;
  // In its namespaces, an app may gain objects of the kinds that it has. Cluster-scoped objects are granted by name.
  const rules: PolicyRule[] = namespace
    ? [{ resource, namespace, verbs: [...READ_VERBS, ...WRITE] }]
    : [
        { resource, namespace, verbs: ['list', 'watch', ...(replace ? ['create'] : [])] },
        { resource, namespace, verbs: ['get', ...WRITE], name },
        ...OWNABLE_DATA.map((data) => ({ resource: data, namespace, verbs: ['list'] })),
      ];
  if (namespace && (isWorkload || !isBuiltInGroup(resource.group)))
    rules.push({ resource: AUTOSCALERS, namespace, verbs: ['list'] });
  // Configuration is pruned only once no Pod of the app needs it.
  if (isWorkload)
    rules.push({ resource: PODS, namespace, verbs: ['list'] }, { resource: REPLICA_SETS, namespace, verbs: ['get'] });
  if (kind === 'CronJob.batch') rules.push({ resource: { group: 'batch', plural: 'jobs' }, namespace, verbs: ['get'] });
  if (waits && isWorkload)
    rules.push(
      ...[PODS, REPLICA_SETS, EVENTS].map((seen) => ({ resource: seen, namespace, verbs: ['list', 'watch'] })),
    );
  if (resource.group !== RBAC) return rules;

  // Without `bind` or `escalate`, Kubernetes refuses a role or binding that grants more than its author has.
  const role = { group: RBAC, plural: stringAt(object, 'roleRef.kind') === 'Role' ? 'roles' : 'clusterroles' };
  return [
    ...rules,
    kind.includes('Binding')
      ? { resource: role, namespace, verbs: ['bind'], name: stringAt(object, 'roleRef.name') ?? '' }
      : { resource, namespace, verbs: ['escalate'], name },
  ];
}

/** A hook is checked by a dry-run create, which no name can be granted for. Its log is read if it fails. */
function hookRules(hook: DesiredObject, options: SyncOptions): PolicyRule[] {
  const { namespace } = hook.ref;
  const rules = objectRules(hook, { ...options, policy: { ...options.policy, replace: true } }, true);
  const log = { resource: { group: '', plural: 'pods/log' }, namespace, verbs: ['get'] };
  return podTemplatePath(hook.kind) ? [...rules, log] : rules;
}

function lookupRule({ apiVersion, plural, namespace = '', name }: Lookup): PolicyRule {
  const resource = { group: splitApiVersion(apiVersion).group, plural };
  return { resource, namespace, ...(name === undefined ? { verbs: ['list'] } : { verbs: ['get'], name }) };
}

export function hasRbacObjects(desired: readonly DesiredObject[]): boolean {
  return desired.some(({ resource }) => resource.group === RBAC);
}
