import { inject } from 'vitest';
import { NAMESPACES } from '../../src/kube/resource.ts';
import { fixture } from './fixture.js';
import { isObjectWrite, startRelay } from './relay.js';

const NAMES = ['a', 'b', 'c'];

/**
 * The environment `prod`, with the clusters a, b and c. Each is a namespace of the shared control plane, behind a
 * relay of its own, which is all that trueup can tell of a cluster. `a` is the canary, and `c` is in the us.
 */
export async function fleetFixture(context, sandbox = inject('sandbox')) {
  const t = await fixture(context, sandbox);
  const relays = Object.fromEntries(await Promise.all(NAMES.map(async (name) => [name, await startRelay(sandbox)])));
  context.onTestFinished(() => Object.values(relays).forEach((relay) => relay.close()));
  const nsOf = (name) => `${t.ns}-${name}`;
  await Promise.all(
    NAMES.map((name) =>
      t.client.create(NAMESPACES, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: nsOf(name) } }),
    ),
  );
  const {
    clusters: [{ cluster }],
    users,
  } = t.config;
  const contexts = NAMES.map((name) => ({ name, context: { cluster: name, user: users[0].name } }));
  const servers = NAMES.map((name) => ({
    name,
    cluster: { ...cluster, server: `https://127.0.0.1:${relays[name].port}` },
  }));
  t.write({ '.kubeconfig': { apiVersion: 'v1', kind: 'Config', clusters: servers, users, contexts } });
  const clusters = {
    a: { namespace: nsOf('a'), labels: { region: 'eu', ring: 'canary' } },
    b: { namespace: nsOf('b'), labels: { region: 'eu' } },
    c: { namespace: nsOf('c'), labels: { region: 'us' } },
  };
  const run = (verb, ...args) => t.trueup([verb, '-e prod', ...args]);
  return {
    t,
    relays,
    clusters,
    nsOf,
    run,
    /** `source` is objects, or the name of a file that the test has written. */
    declare: (source, environment = {}) =>
      t.write({
        ...(typeof source !== 'string' && { 'app.yaml': source }),
        'trueup.yaml': {
          apiVersion: 'trueup.dev/v1',
          kind: 'Project',
          name: 'app',
          components: { app: { path: typeof source === 'string' ? source : 'app.yaml' } },
          environments: { prod: { clusters, ...environment } },
        },
      }),
    json: async (verb, ...args) => JSON.parse((await run(verb, '-o json', ...args)).stdout),
    get: (name, kind, object) => t.get(kind, object, nsOf(name)),
    /** What `read` makes of an object, in a, b and c. */
    across: (kind, object, read = Boolean) =>
      Promise.all(NAMES.map(async (name) => t.get(kind, object, nsOf(name)).then((live) => live && read(live)))),
    /** The clusters that were written to since the last call. */
    written: (isCounted = ({ isWrite }) => isWrite) =>
      NAMES.filter((name) => relays[name].requests.splice(0).some(isCounted)),
    objectWrites: (name) => relays[name].requests.filter(isObjectWrite),
    cutOff: (name) => {
      relays[name].intercept = (_, faults) => faults.drop();
      return () => void (relays[name].intercept = undefined);
    },
  };
}

export const statesOf = ({ clusters }) => Object.fromEntries(clusters.map(({ cluster, state }) => [cluster, state]));
export const colour = ({ data }) => data.colour;
export const replicas = ({ spec }) => spec.replicas;
export const CANARY_FIRST = { waves: [{ clusterSelector: { matchLabels: { ring: 'canary' } } }] };
