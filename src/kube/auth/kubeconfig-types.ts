// The types of a kubeconfig's fields. kubectl refuses a file in which one is wrong, such as `namespace: 2024`, and to
// pass over that field would mean another namespace, user or cluster than the one that was meant.

import { formatPath, type Location } from '../../objects/data/path.ts';
import { describeType, isMap, own } from '../../objects/data/values.ts';

/** A scalar, a list, or a map in which `*` stands for every key. */
type Shape = 'string' | 'boolean' | [Shape] | { readonly [field: string]: Shape };

const strings = (...fields: string[]): Record<string, Shape> =>
  Object.fromEntries(fields.map((field) => [field, 'string']));

const CLUSTER: Shape = {
  ...strings('server', 'certificate-authority', 'certificate-authority-data', 'tls-server-name', 'proxy-url'),
  'insecure-skip-tls-verify': 'boolean',
  'disable-compression': 'boolean',
  extensions: [strings('name')],
};

const USER: Shape = {
  ...strings('token', 'tokenFile', 'username', 'password', 'as', 'as-uid'),
  ...strings('client-certificate', 'client-certificate-data', 'client-key', 'client-key-data'),
  'as-groups': ['string'],
  'as-user-extra': { '*': ['string'] },
  'auth-provider': { name: 'string', config: strings('*') },
  exec: {
    ...strings('apiVersion', 'command', 'installHint', 'interactiveMode'),
    args: ['string'],
    env: [strings('name', 'value')],
    provideClusterInfo: 'boolean',
  },
};

const KUBECONFIG: Shape = {
  'current-context': 'string',
  clusters: [{ name: 'string', cluster: CLUSTER }],
  users: [{ name: 'string', user: USER }],
  contexts: [{ name: 'string', context: strings('cluster', 'user', 'namespace') }],
};

interface Mistyped {
  readonly path: Location;
  /** It does not quote the value, which may be a password. */
  readonly message: string;
  readonly hint?: string;
}

export function mistypedField(kubeconfig: unknown): Mistyped | undefined {
  const [first] = mismatches(kubeconfig, KUBECONFIG, []);
  return first;
}

function* mismatches(value: unknown, shape: Shape | undefined, path: Location): Generator<Mistyped> {
  if (value === null || value === undefined || shape === undefined) return;
  const wanted = typeof shape === 'string' ? shape : Array.isArray(shape) ? 'list' : 'map';
  if (wanted !== (Array.isArray(value) ? 'list' : isMap(value) ? 'map' : typeof value)) {
    const message = `${formatPath(path)} must be a ${wanted}, not ${describeType(value)}`;
    yield { path, message, ...(wanted === 'string' && typeof value !== 'object' && { hint: 'put it in quotes' }) };
  } else if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) yield* mismatches(item, (shape as [Shape])[0], [...path, index]);
  } else if (isMap(value)) {
    for (const [field, item] of Object.entries(value))
      yield* mismatches(item, (own(shape, field) ?? own(shape, '*')) as Shape | undefined, [...path, field]);
  }
}
