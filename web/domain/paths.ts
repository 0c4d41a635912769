import { currentContext } from '../api/client.ts';
import type { ObjectRef } from '../api/types.ts';
import { here, withQuery, type Query } from '../lib/router.ts';

/** A link to another screen, in the same context. */
export function pagePath(path: string, query: Query = {}): string {
  return withQuery(path, { context: currentContext(), ...query });
}

export type AppTab = 'objects' | 'fleet' | 'plan' | 'history';

export function appPath(id: string, tab?: AppTab, query?: Query): string {
  return pagePath(`/apps/${id}${tab ? `/${tab}` : ''}`, query);
}

/** Such as `Deployment.apps/shop/web`. */
export function objectKey({ kind, group, namespace, name }: ObjectRef): string {
  return `${kind}${group && `.${group}`}/${namespace}/${name}`;
}

export function parseObjectKey(key: string): ObjectRef {
  const [type = '', namespace = '', name = ''] = key.split('/');
  const [kind = '', ...group] = type.split('.');
  return { kind, group: group.join('.'), namespace, name };
}

/** Opens an object's drawer over the present view. */
export function objectPath(object: ObjectRef, query?: Query): string {
  return here({ object: objectKey(object), ...query });
}

export function isProject(id: string): boolean {
  return id.startsWith('_project/');
}
