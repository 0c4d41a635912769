import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { systemClock } from '../../src/base/clock.ts';
import { DEFAULT_TIMINGS } from '../../src/base/timings.ts';
import { kubeconfigIn } from '../../src/kube/auth/kubeconfig-secret.ts';
import { Cluster } from '../../src/kube/cluster.ts';
import { NAMESPACES } from '../../src/kube/resource.ts';
import { RemoteClusters } from '../../src/server/clusters.ts';
import { fixture } from '../support/fixture.js';
import { mapValues } from '../../src/objects/data/values.ts';

const secretOf = (data) => ({
  data: mapValues(data, (value) =>
    Buffer.from(typeof value === 'string' || Buffer.isBuffer(value) ? value : JSON.stringify(value)).toString('base64'),
  ),
});

async function setUp(context) {
  const t = await fixture(context);
  const [{ cluster }, { user }] = [t.config.clusters[0], t.config.users[0]];
  const clusters = new RemoteClusters(
    { allowedHosts: { cluster: [`127.0.0.1:${t.relay.port}`] }, variables: { ...t.env, DISABLE_HTTP2: '1' } },
    DEFAULT_TIMINGS,
  );
  const open = (data, key) => {
    const stop = new AbortController();
    context.onTestFinished(() => stop.abort());
    return Object.assign(clusters.open(secretOf(data), key, stop.signal), { close: () => stop.abort() });
  };
  const kubeconfig = (changes = {}) => ({
    contexts: [{ name: 'eu', context: { cluster: 'c', user: 'u', ...changes.context } }],
    clusters: [{ name: 'c', cluster: { ...cluster, ...changes.cluster } }],
    users: [{ name: 'u', user: changes.user ?? user }],
    ...changes.top,
  });
  const read = async ({ client }) => (await client.get(NAMESPACES, { name: t.ns })).metadata.name;
  return { t, cluster, user, open, kubeconfig, read };
}

describe.concurrent("an App's other clusters", () => {
  test('are shared by equal credentials, until the last App has gone', async (context) => {
    const { t, cluster, user, open, kubeconfig, read } = await setUp(context);
    const contexts = [...kubeconfig().contexts, { name: 'us', context: { cluster: 'c', user: 'u', namespace: 'x' } }];
    const tlsClientConfig = { caData: cluster['certificate-authority-data'] };
    const [one, fleet, other, argo] = [
      open({ value: kubeconfig() }),
      open({ mine: Buffer.from(`\ufeff${JSON.stringify(kubeconfig({ top: { contexts } }))}\r\n`, 'utf16le') }, 'mine'),
      open({ kubeconfig: kubeconfig({ user: { token: 'wrong' } }) }),
      open({ name: 'prod', server: cluster.server, config: { bearerToken: user.token, tlsClientConfig } }),
    ];
    const shared = await one(undefined);
    for (const connect of [one, fleet]) expect(await connect('eu')).toBe(shared);
    expect([await read(shared), t.relay.connections]).toEqual([t.ns, 1]);
    expect(await fleet('us')).toMatchObject({ context: 'us', namespace: 'x' });
    await expect(fleet(undefined)).rejects.toThrow('has no current context');
    await expect(argo('eu')).rejects.toThrow('has no context "eu"');
    expect(await argo('prod')).toBe(await argo(undefined));
    expect(await read(await argo('prod'))).toBe(t.ns);
    await expect(read(await other('eu'))).rejects.toMatchObject({ status: 401 });

    one.close();
    expect(await read(shared)).toBe(t.ns);
    fleet.close();
    await expect(read(shared)).rejects.toThrow('has been closed');
    await expect(one('eu')).rejects.toThrow('aborted');
    expect(await read(await open({ value: kubeconfig() })('eu'))).toBe(t.ns);
  });

  test('may not fill the memory with one answer', async (context) => {
    const { t, open, kubeconfig, read } = await setUp(context);
    const bomb = Buffer.concat(Array(129).fill(gzipSync(Buffer.alloc(2 ** 20))));
    t.relay.intercept = (_, faults) => faults.text(bomb, { 'content-encoding': 'gzip' });
    await expect(read(await open({ value: kubeconfig() })('eu'))).rejects.toThrow('larger than the limit of 128 MiB');

    const config = kubeconfigIn(secretOf({ value: kubeconfig() }))('eu');
    const small = new Cluster({ ...config, maxAnswerBytes: 2 ** 20 }, {}, systemClock, DEFAULT_TIMINGS);
    context.onTestFinished(() => small.close());
    t.relay.intercept = (_, faults) => faults.text(' '.repeat(2 ** 20 + 1));
    await expect(read(small)).rejects.toThrow('larger than the limit of 1 MiB');
    const watch = small.client.rest.stream({ method: 'GET', path: '/api/v1/namespaces' }, () => {});
    await expect(watch).rejects.toThrow('larger than the limit of 1 MiB');
    expect(t.relay.requests).toHaveLength(3);
  });

  test("get nothing of the server's, and keep to the allowed hosts", async (context) => {
    const { t, cluster, open, kubeconfig, read } = await setUp(context);
    // The same relay, by a name that is not allowed.
    const refused = `https://localhost:${t.relay.port}`;
    for (const [changes, message] of [
      [{ user: { exec: { command: 'MARKER' } } }, 'has exec'],
      [{ user: { 'auth-provider': { name: 'oidc' } } }, 'has auth-provider'],
      ...['tokenFile', 'client-certificate', 'client-key'].map((field) => [{ user: { [field]: 'MARKER' } }, field]),
      [{ cluster: { 'certificate-authority': 'MARKER' } }, 'may not name a file'],
      [{ cluster: { server: cluster.server.replace('https', 'http') } }, 'https://'],
      [{ cluster: { server: undefined } }, 'names no server'],
      [{ cluster: { server: 'https://[MARKER' } }, 'not an http or https URL'],
      [{ cluster: { server: `${refused}/MARKER` } }, 'is not among the hosts'],
      [{ cluster: { 'proxy-url': `me:MARKER@localhost:${t.relay.port}` } }, 'is not among the hosts'],
      [{ user: { token: ['MARKER'] } }, 'user.token has the wrong type'],
      [{ context: { namespace: 2024 } }, 'context.namespace has the wrong type'],
    ]) {
      const error = await open({ value: kubeconfig(changes) })(undefined).catch((thrown) => thrown);
      expect(error.message).toContain(message);
      expect(error.message).not.toContain('MARKER');
    }
    const plugin = { server: cluster.server, config: { execProviderConfig: { command: 'login' } } };
    await expect(open(plugin)(undefined)).rejects.toThrow('has exec');
    expect(t.relay.connections).toBe(0);

    await expect(read(await open({ value: kubeconfig({ user: {} }) })('eu'))).rejects.toThrow();
    expect(t.relay.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
    t.relay.reset();
    t.relay.intercept = ({ path }, faults) => faults.status(307, {}, { location: refused + path });
    await expect(read(await open({ value: kubeconfig() })('eu'))).rejects.toThrow('is not among the hosts');
    expect(t.relay.requests).toHaveLength(1);
  });
});
