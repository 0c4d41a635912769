// The order among Apps. It is read from their statuses, so it holds across replicas. Pure.

import { conditionOf } from '../../objects/conditions.ts';
import type { KubeObject } from '../../objects/types.ts';
import { keyOf, type AppObject } from '../api/types.ts';
import { repositoryIdOf } from '../sources/repository-id.ts';

/** Bounds the search for a cycle, which is made for each App that has dependencies. */
const MOST_SEARCHED = 1000;

export type AppFinder = (key: string) => AppObject | undefined;

export interface UnmetDependency {
  /** A clause that follows the commit's name, such as "waits for the App db". */
  readonly message: string;
  /** The other App takes the same branch, and one of the two has yet to fetch its newest commit. */
  readonly isAtOtherCommit: boolean;
}

/** The keys of the Apps that this one depends on. It also serves as an informer's index. */
export function dependenciesOf(object: KubeObject): string[] {
  const { metadata, spec } = object as AppObject;
  return (spec.dependsOn ?? []).map(({ name, namespace = metadata.namespace }) => keyOf({ namespace, name }));
}

/**
 * An App on the same branch must also have reached `commit`. Otherwise a commit that changes both could be applied to
 * this one while the other still looks ready from the commit before.
 */
export function unmetDependency(
  app: AppObject,
  commit: string | undefined,
  find: AppFinder,
): UnmetDependency | undefined {
  for (const key of dependenciesOf(app)) {
    const other = find(key);
    const isAtOtherCommit =
      other !== undefined && isReady(other) && isSameBranch(app, other) && other.status?.commit !== commit;
    if (other && isReady(other) && !isAtOtherCommit) continue;
    // A tenant learns nothing about another namespace's App, except that it is not ready.
    const detail = !other ? 'does not exist' : isAtOtherCommit ? 'is at another commit' : undefined;
    const why = (isBeside(app, key) && detail) || 'is not ready';
    return { message: `waits for the App ${shownTo(app, key)}, which ${why}`, isAtOtherCommit };
  }
  return undefined;
}

/** Such as `web → db → web`. Other namespaces' Apps are left out, unless this one names them itself. */
export function dependencyCycle(app: AppObject, find: AppFinder): string | undefined {
  const start = keyOf(app.metadata);
  const direct = dependenciesOf(app);
  const reachedFrom = new Map(direct.map((key) => [key, start]));
  for (const key of reachedFrom.keys()) {
    if (reachedFrom.has(start) || reachedFrom.size > MOST_SEARCHED) break;
    const other = find(key);
    for (const next of other ? dependenciesOf(other) : []) if (!reachedFrom.has(next)) reachedFrom.set(next, key);
  }
  if (!reachedFrom.has(start)) return undefined;
  const path = [start];
  do path.unshift(reachedFrom.get(path[0] as string) as string);
  while (path[0] !== start);
  return path
    .map((key) => (isBeside(app, key) || direct.includes(key) ? shownTo(app, key) : '…'))
    .filter((name, index, all) => name !== '…' || all[index - 1] !== '…')
    .join(' → ');
}

function isReady(app: AppObject): boolean {
  const { generation, deletionTimestamp } = app.metadata;
  return (
    !deletionTimestamp && app.status?.observedGeneration === generation && conditionOf(app, 'Ready')?.status === 'True'
  );
}

function isSameBranch({ spec: { source: one } }: AppObject, { spec: { source: other } }: AppObject): boolean {
  if (one.git && other.git)
    return one.git.ref === other.git.ref && repositoryIdOf(one.git.url) === repositoryIdOf(other.git.url);
  return one.oci !== undefined && one.oci.url === other.oci?.url && one.oci.ref === other.oci.ref;
}

function isBeside({ metadata }: AppObject, key: string): boolean {
  return key.startsWith(`${metadata.namespace}/`);
}

function shownTo(app: AppObject, key: string): string {
  return isBeside(app, key) ? key.slice(key.indexOf('/') + 1) : key;
}
