import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { connect as connectTcp, createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, inject, test } from 'vitest';
import { connect, listApps } from '../../src/index.ts';
import { Cluster } from '../../src/kube/cluster.ts';
import { loadRestConfig } from '../../src/kube/auth/kubeconfig.ts';
import { listening } from '../support/connecting.js';
import { fixture, ok } from '../support/fixture.js';
import { configMap, deployment } from '../support/objects.js';
import { eventually } from '../support/process.js';

const sandbox = inject('sandbox');
const pem = (name) => readFileSync(join(sandbox.folder, name), 'utf8');

/** The fixture, with a way to change its kubeconfig and to ask the server whom it sees. */
async function connecting(context, relayOptions) {
  const t = await fixture(context, sandbox, relayOptions);
  const { token } = t.config.users[0].user;
  const configure = ({ user, ...cluster }) => {
    Object.assign(t.config.clusters[0].cluster, cluster);
    t.config.users[0].user = user ?? { token };
    return join(t.write({ '.kubeconfig': t.config }), '.kubeconfig');
  };
  const open = async (settings, options) => {
    const cluster = await connect({ kubeconfig: configure(settings), env: t.env, ...options });
    context.onTestFinished(() => cluster.close());
    return cluster;
  };
  return { ...t, token, configure, open, direct: `https://127.0.0.1:${sandbox.port}` };
}

async function whoAmI({ client }) {
  const body = () => '{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}';
  return (await client.rest.send({ method: 'POST', path: '/apis/authentication.k8s.io/v1/selfsubjectreviews', body }))
    .body.status.userInfo;
}

/** A plugin that logs each call, and answers with the next of `statuses`, or the last. */
function plugin(t, statuses, exec) {
  t.write({
    'calls.log': '',
    'plugin.cjs': `const fs = require('fs'), log = __dirname + '/calls.log', statuses = ${JSON.stringify(statuses)};
      const count = fs.readFileSync(log, 'utf8').split('\\n').length - 1;
      fs.appendFileSync(log, JSON.stringify({ info: JSON.parse(process.env.KUBERNETES_EXEC_INFO), profile: process.env.PROFILE }) + '\\n');
      console.log(JSON.stringify({ apiVersion: 'client.authentication.k8s.io/v1', kind: 'ExecCredential', status: statuses[count] ?? statuses.at(-1) }));`,
  });
  const calls = () =>
    readFileSync(join(t.folder, 'calls.log'), 'utf8')
      .split('\n')
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  return {
    calls,
    user: {
      exec: {
        apiVersion: 'client.authentication.k8s.io/v1',
        command: process.execPath,
        args: [join(t.folder, 'plugin.cjs')],
        interactiveMode: 'Never',
        ...exec,
      },
    },
  };
}

const splice = (near) =>
  near
    .on('error', () => {})
    .pipe(connectTcp(sandbox.port, '127.0.0.1'))
    .on('error', () => {})
    .pipe(near);

describe.concurrent('credentials', () => {
  test('a client certificate, from files or inline', async (context) => {
    const t = await connecting(context);
    t.write({ 'me.crt': pem('alice.crt'), 'me.key': pem('alice.key') });
    for (const user of [
      { 'client-certificate': 'me.crt', 'client-key': 'me.key' },
      { 'client-certificate-data': btoa(pem('alice.crt')), 'client-key-data': btoa(pem('alice.key')) },
    ]) {
      expect((await whoAmI(await t.open({ server: t.direct, user }))).username).toBe('alice');
    }
  });

  test('a token file is read again when its token is refused', async (context) => {
    const t = await connecting(context);
    t.write({ token: 'expired\n' });
    t.relay.intercept = () => void t.write({ token: `${t.token}\n` });
    expect((await whoAmI(await t.open({ user: { tokenFile: 'token' } }))).username).toBe('admin');
    expect(t.relay.requests).toHaveLength(2);
  });

  test('a plugin runs once for concurrent requests, and is told about the cluster', async (context) => {
    const t = await connecting(context);
    const { user, calls } = plugin(t, [{ token: t.token }], {
      provideClusterInfo: true,
      env: [{ name: 'PROFILE', value: 'prod' }],
    });
    const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'shop' } }];
    const cluster = await t.open({ user, extensions });
    await Promise.all(Array.from({ length: 20 }, () => whoAmI(cluster)));
    await whoAmI(cluster);
    expect([calls().length, t.relay.connections]).toEqual([1, 1]);
    await t.kubectl('--kubeconfig', join(t.folder, '.kubeconfig'), 'get --raw /version');
    expect(calls()[0]).toEqual(calls()[1]);
  });

  test('a plugin runs again when its token expires or is refused, and may give a certificate', async (context) => {
    const t = await connecting(context);
    const statuses = [
      { token: t.token, expirationTimestamp: '2001-01-01T00:00:00Z' },
      { token: 'revoked' },
      { clientCertificateData: pem('alice.crt'), clientKeyData: pem('alice.key') },
    ];
    const { user, calls } = plugin(t, statuses);
    const cluster = await t.open({ server: t.direct, user });
    expect((await whoAmI(cluster)).username).toBe('admin');
    const names = await Promise.all(Array.from({ length: 5 }, async () => (await whoAmI(cluster)).username));
    expect([new Set(names), calls().length]).toEqual([new Set(['alice']), 3]);
  });

  describe('a plugin that hangs', () => {
    /** The command ends only once `sleep`, which holds its standard error, has been ended too. */
    async function hanging(context, pluginTimeout) {
      const t = await connecting(context);
      const args = ['-c', `echo run >> ${t.folder}/runs; sleep 600 & wait`];
      t.configure({ user: { exec: { apiVersion: 'client.authentication.k8s.io/v1', command: 'sh', args } } });
      t.write({ runs: '' });
      t.options.timings = { pluginTimeout };
      return { ...t, runs: () => readFileSync(join(t.folder, 'runs'), 'utf8') };
    }

    test('is announced, and ended at its deadline', async (context) => {
      const t = await hanging(context, 1200);
      expect(await t.refused([configMap('a')])).toMatch(
        /waiting for the credential plugin sh\n[^]*error: the credential plugin sh did not finish in 1.2s/,
      );
    });

    test('does not hold up a signal', async (context) => {
      const t = await hanging(context);
      Object.assign(t.options, { ownProcess: true, timings: undefined });
      const running = t.apply([configMap('a')]);
      await eventually(t.runs);
      running.child.kill('SIGTERM');
      expect(await running).toMatchObject({ code: 2, stderr: expect.stringMatching(/error: interrupted\n$/) });
    });
  });

  test('a token that expires in the middle of an apply is renewed', async (context) => {
    const t = await connecting(context);
    const { user, calls } = plugin(t, [{ token: `${t.token}-system` }, { token: t.token }]);
    t.configure({ user });
    t.relay.intercept = ({ headers }, { status }) =>
      t.relay.writes().length > 3 && headers.authorization.endsWith('-system') && status(401);
    ok(await t.apply([...Array(8).keys()].map((n) => configMap(`c${n}`))));
    expect(calls()).toHaveLength(2);
  });

  test.for([
    [
      {
        exec: {
          apiVersion: 'client.authentication.k8s.io/v1',
          command: 'no-such-plugin',
          installHint: 'Ask the platform team.',
        },
      },
      /no-such-plugin was not found\n.*Ask the platform team/,
    ],
    [
      { exec: { apiVersion: 'client.authentication.k8s.io/v1', command: 'echo', args: ['CANARY'] } },
      /echo did not print an ExecCredential/,
    ],
    [{ token: 'CANARY' }, /the server refused the credentials/],
    [{ tokenFile: 'absent' }, /absent: is named by the kubeconfig, but cannot be read/],
  ])('a bad login says why, and shows no credential (%#)', async ([user, message], context) => {
    const t = await connecting(context);
    t.configure({ user });
    const printed = await t.refused([configMap('a')]);
    expect([printed.match(/^error/gm).length, printed.includes('CANARY'), printed]).toEqual([
      1,
      false,
      expect.stringMatching(message),
    ]);
  });

  test('impersonation carries groups, a UID and extras', async (context) => {
    const t = await connecting(context);
    const user = {
      token: t.token,
      as: 'zoë',
      'as-uid': '7',
      'as-groups': ['a', 'b'],
      'as-user-extra': { 'example.com/scope': ['x', 'y'] },
    };
    expect(await whoAmI(await t.open({ server: t.direct, user }))).toEqual({
      username: 'zoë',
      uid: '7',
      groups: ['a', 'b', 'system:authenticated'],
      extra: { 'example.com/scope': ['x', 'y'] },
    });
    t.configure({ server: t.direct });
    expect((await t.trueup('list --as nobody')).stderr).toContain('User "nobody" cannot list');
    ok(await t.trueup('list --as nobody --as-group x --as-group system:masters'));
  });

  test('in a Pod, the ServiceAccount is used', async (context) => {
    const t = await connecting(context);
    await t.kubectl('create serviceaccount runner');
    t.write({
      'sa/token': await t.kubectl('create token runner'),
      'sa/namespace': t.ns,
      'sa/ca.crt': pem('sandbox/certs/apiserver.crt'),
    });
    const env = { HOME: t.folder, KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: String(sandbox.port) };
    const cluster = new Cluster(loadRestConfig({ env, serviceAccountFolder: join(t.folder, 'sa') }), env);
    context.onTestFinished(() => cluster.close());
    expect([cluster.namespace, (await whoAmI(cluster)).username]).toEqual([
      t.ns,
      `system:serviceaccount:${t.ns}:runner`,
    ]);

    const inPod = (chosen) => {
      t.write({ '.kube/config': { 'current-context': 'a', contexts: [{ name: 'a', context: chosen }] } });
      return loadRestConfig({ env, serviceAccountFolder: join(t.folder, 'sa') });
    };
    expect(inPod({ namespace: '2024' })).toMatchObject({ namespace: '2024', cluster: { server: t.direct } });
    expect(() => inPod({ cluster: 'mistyped' })).toThrow('which has no server');
    rmSync(join(t.folder, 'sa/ca.crt'));
    expect(inPod({}).cluster).toEqual({ server: t.direct });
  });

  test('a user with rights in one namespace can do everything there; a reader can diff', async (context) => {
    const t = await connecting(context);
    await t.kubectl('create rolebinding tenant --clusterrole=admin --user=tenant');
    // The server's authorizer learns of a binding from a watch.
    await eventually(() => t.kubectl('auth can-i get secrets --as tenant').catch(() => false));
    t.config.contexts[0].context.namespace = t.ns;
    t.configure({ user: { token: t.token, as: 'tenant' } });
    await t.converge([deployment('web'), configMap('a')], '--wait');
    await t.converge([deployment('web', { replicas: 2 })], '--sweep');
    ok(await t.apply([deployment('web', { replicas: 2 })], '--wait'));
    expect(ok(await t.status())).toContain('Pod web-');
    expect(ok(await t.trueup('list'))).toContain(t.ns);

    await t.kubectl('create role reviewer --verb=get,list --resource=secrets,deployments');
    await t.kubectl('create role dry-runner --verb=patch --resource=deployments');
    for (const role of ['reviewer', 'dry-runner'])
      await t.kubectl(`create rolebinding ${role} --role=${role} --user=reviewer`);
    expect((await t.diff([deployment('web', { replicas: 3 })], '--as reviewer')).stdout).toContain(
      'spec.replicas: 2 → 3',
    );
    expect(ok(await t.delete())).toContain('1 deleted');
  });
});

describe.concurrent('reaching the server', () => {
  test.for([
    [{}, '2.0'],
    [{ http1: true }, '1.1'],
  ])('under a path, with the relay set to %j', async ([options, protocol], context) => {
    const t = await connecting(context, { ...options, prefix: '/k8s/clusters/c-1' });
    t.configure({ server: `https://127.0.0.1:${t.relay.port}/k8s/clusters/c-1/` });
    await t.converge([deployment('web'), ...[...Array(10).keys()].map((n) => configMap(`c${n}`))], '--wait');
    expect(new Set(t.relay.requests.map((request) => request.protocol))).toEqual(new Set([protocol]));
  });

  test.for([{}, { http1: true }])(
    'through a redirect of every request, with the relay set to %j',
    async (options, context) => {
      const t = await connecting(context, options);
      const redirecting =
        (code) =>
        ({ path }, { status }) =>
          status(code, {}, { location: t.direct + path });
      t.relay.intercept = redirecting(307);
      await t.converge([deployment('web')], '--wait');
      expect((await t.get('Deployment', 'web')).status.readyReplicas).toBe(1);

      t.relay.intercept = redirecting(302);
      const { code, stderr } = await t.apply([deployment('web', { replicas: 2 })]);
      expect([code, stderr]).toEqual([2, expect.stringContaining('with HTTP 302, which would turn it into a GET')]);
    },
  );

  test('more requests than one connection allows', async (context) => {
    const t = await connecting(context);
    const cluster = await t.open({ server: t.direct });
    expect(await Promise.all(Array.from({ length: 250 }, () => whoAmI(cluster)))).toHaveLength(250);
  });

  test('without aggregated discovery', async (context) => {
    const t = await connecting(context);
    t.relay.intercept = ({ path, headers }) => void (/^\/apis?$/.test(path) && (headers.accept = 'application/json'));
    await t.converge([deployment('web')]);
    expect(t.relay.requests.map(({ path }) => path)).toContain('/apis/apps/v1');
  });

  test('the certificate is checked against tls-server-name and the authority', async (context) => {
    const t = await connecting(context);
    await whoAmI(await t.open({ 'tls-server-name': 'kubernetes.default.svc' }));
    await expect(whoAmI(await t.open({ 'tls-server-name': 'other.example' }))).rejects.toThrow(
      'the certificate of other.example is not trusted',
    );
    await expect(
      whoAmI(await t.open({ 'tls-server-name': '', 'certificate-authority-data': btoa(pem('ca.crt')) })),
    ).rejects.toThrow('is not trusted');
    await whoAmI(await t.open({ 'certificate-authority-data': '', 'insecure-skip-tls-verify': true }));
  });

  // The proxies send every tunnel to the sandbox, so the name is never looked up.
  const behindProxy = { server: 'https://cluster.invalid:6443', 'tls-server-name': 'kubernetes.default' };

  test('through an HTTP proxy, from proxy-url or HTTPS_PROXY, with compression', async (context) => {
    const t = await connecting(context);
    const seen = [];
    const proxy = createHttpServer().on('connect', ({ url, headers }, socket) => {
      seen.push(url);
      if (headers['proxy-authorization'] !== `Basic ${btoa('me:p@ss')}`)
        return socket.end('HTTP/1.1 407 Who are you\r\n\r\n');
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      return splice(socket);
    });
    const address = `127.0.0.1:${await listening(context, proxy)}`;
    await whoAmI(await t.open(behindProxy, { env: { HTTPS_PROXY: `me:p%40ss@${address}` } }));
    await expect(listApps(await t.open({ ...behindProxy, 'proxy-url': `http://${address}` }))).rejects.toThrow(
      '407 Who are you',
    );
    t.configure({ ...behindProxy, 'proxy-url': `http://me:p%40ss@${address}` });
    ok(await t.apply([configMap('large', { text: 'x'.repeat(300_000) })]));
    ok(await t.diff([configMap('large', { text: 'x'.repeat(300_000) })], '--verify'));
    expect(new Set(seen)).toEqual(new Set(['cluster.invalid:6443']));
  });

  test('through a SOCKS proxy', async (context) => {
    const t = await connecting(context);
    const heard = [];
    const replies = [
      [5, 2],
      [1, 0],
      [5, 0, 0, 1, 0, 0, 0, 0, 0, 0],
    ];
    const proxy = createServer(async (socket) => {
      for (const reply of replies) {
        heard.push((await once(socket, 'data'))[0].toString('latin1'));
        socket.write(Buffer.from(reply));
      }
      splice(socket);
    });
    await whoAmI(
      await t.open({ ...behindProxy, 'proxy-url': `socks5://me:pw@127.0.0.1:${await listening(context, proxy)}` }),
    );
    expect(heard).toEqual(['\x05\x02\x00\x02', '\x01\x02me\x02pw', '\x05\x01\x00\x03\x0fcluster.invalid\x19\x2b']);
  });

  test('a server that is down is named, and does not hide bad input', async (context) => {
    const t = await connecting(context);
    t.relay.close();
    expect(await t.refused([configMap('a')])).toContain(`cannot reach https://127.0.0.1:${t.relay.port}`);
    t.write({ 'bad.yaml': 'a: [' });
    expect(await t.refused('bad.yaml')).toContain('bad.yaml:1');
  });
});
