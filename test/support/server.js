// A control plane with `trueup server` on it. A server runs every App that it finds, so it cannot share the usual one.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, inject } from 'vitest';
import { startSandbox } from '../../scripts/support/sandbox.js';
import { tolerate } from '../../src/kube/api-error.ts';
import { APP_SETS, APPS } from '../../src/server/api/types.ts';
import { runTrueup } from './command.js';
import { fixture, ok } from './fixture.js';
import { gitServer, repository } from './git.js';
import { eventually, run, scratchFolder } from './process.js';
import { startRelay } from './relay.js';
import { startService } from './service.js';

const RBAC = 'rbac.authorization.k8s.io';

export const readyOf = (object) => object?.status?.conditions?.find(({ type }) => type === 'Ready');

/**
 * The server has only the rights that `install server` gives it, and reaches the control plane through `s.relay`. Only
 * the namespace `trusted` may run code. `s.server` is its process, and `s.start()` starts another replica.
 * `moreFlags` gives flags for both its installation and its process.
 */
export function ownServer(moreFlags = () => []) {
  const s = { args: ['server --allow-code trusted --allow-source-host 127.0.0.1 --allow-notification-host 127.0.0.1'] };
  const closers = [];
  const lasting = { onTestFinished: (close) => closers.unshift(() => close({ task: {} })) };
  const words = (args) => args.flatMap((arg) => arg.split(' '));
  s.trueup = (args, options) => runTrueup(words(args), { ...options, env: { ...s.sandbox.env, ...options?.env } });
  s.start = async (more = [], options = {}) => {
    const server = await startService(lasting, s, [...s.args, ...more], { ...options, env: s.env });
    await server.ready();
    return server;
  };

  beforeAll(async () => {
    s.sandbox = await startSandbox();
    s.relay = await startRelay(s.sandbox);
    const kubectl = async (args, input) =>
      ok(await run(inject('tools').kubectl, words([args]), { env: s.sandbox.env, input }));
    s.args.push(...moreFlags());
    await kubectl('create -f -', ok(await s.trueup(['install server', ...moreFlags()])));
    await kubectl('delete deployment trueup-server -n trueup-system');
    const token = (await kubectl('create token trueup-server -n trueup-system')).trim();
    const config = JSON.parse(readFileSync(s.sandbox.kubeconfig, 'utf8'));
    config.clusters[0].cluster.server = `https://127.0.0.1:${s.relay.port}`;
    config.users[0].user = { token };
    const folder = scratchFolder(lasting).write({ kubeconfig: config });
    const programs = ['helm', 'kustomize', 'jsonnet', 'sops'].map((name) => [
      `TRUEUP_${name.toUpperCase()}`,
      inject('tools')[name],
    ]);
    s.env = { ...Object.fromEntries(programs), KUBECONFIG: join(folder, 'kubeconfig') };
    await kubectl('wait --for=condition=Established crd --all');
    s.server = await s.start();
  });
  afterAll(async () => {
    for (const close of closers) await close();
    s.relay?.close();
    await s.sandbox?.down();
  });

  /** The usual fixture, with a repository on loopback, and the ServiceAccount `deployer`, which has a Role for its namespace. */
  s.fixture = async (context) => {
    const t = await fixture(context, s.sandbox);
    context.onTestFailed(() => {
      const lines = s.server.output().split('\n');
      console.error(
        lines
          .filter((line) => line.includes(t.ns) || !line.startsWith('{'))
          .slice(-25)
          .join('\n'),
      );
    });
    const create = async (object) => t.client.create(await t.resourceOf(object.kind), object);
    const [repo, site] = await Promise.all([repository(t), gitServer(context, t.folder)]);
    Object.assign(t, { repo, site, url: `${site.url}/repository/.git` });
    // Left without their repository, they would keep the server busy in later tests.
    context.onTestFinished(async () => {
      for (const resource of [APP_SETS, APPS]) {
        for (const { metadata } of (await t.client.list(resource, { namespace: t.ns })).items) {
          await t.client.delete(resource, { ...metadata, resourceVersion: undefined });
          if (metadata.finalizers)
            await t.client.patch(resource, metadata, { metadata: { finalizers: null } }).catch(tolerate(404));
        }
      }
    });
    t.create = (object) => create({ ...object, metadata: { namespace: t.ns, ...object.metadata } });
    /** Makes a Role in `namespace`, and binds it to the ServiceAccount `account` of the namespace `home`. */
    t.grant = async (
      name,
      rules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }],
      namespace = t.ns,
      home = t.ns,
      account = name,
    ) => {
      const [apiVersion, metadata] = [`${RBAC}/v1`, { name, namespace }];
      await create({ apiVersion, kind: 'Role', metadata, rules });
      const subjects = [{ kind: 'ServiceAccount', name: account, namespace: home }];
      await create({
        apiVersion,
        kind: 'RoleBinding',
        metadata,
        subjects,
        roleRef: { apiGroup: RBAC, kind: 'Role', name },
      });
    };
    /** Makes a second namespace, in which the ServiceAccount `deployer` of the first may do anything. */
    t.annex = async (suffix) => {
      const name = `${t.ns}-${suffix}`;
      await create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
      await t.grant('deployer', undefined, name);
      return name;
    };
    /** Makes an App whose source is the folder of its name. */
    t.app = (name, { source, ...spec } = {}) =>
      t.create({
        apiVersion: 'trueup.dev/v1',
        kind: 'App',
        metadata: { name },
        spec: {
          source: source ?? { git: { url: t.url, ref: 'main' }, path: name },
          serviceAccountName: 'deployer',
          ...spec,
        },
      });
    t.patchApp = (name, patch) => t.client.patch(APPS, { namespace: t.ns, name }, patch);
    let refreshes = 0;
    t.refresh = (name) =>
      t.patchApp(name, { metadata: { annotations: { 'trueup.dev/refresh': String(++refreshes) } } });
    /** Commits, and has this App fetch. Resolves to the commit. */
    t.push = async (name, files) => {
      const commit = await repo.commit(files);
      await t.refresh(name);
      return commit;
    };
    /** Resolves to the App's status, once that is of its generation, has this reason, and has these fields. */
    t.until = async (name, reason, fields = {}) => {
      let last;
      const matches = (actual, wanted) => (wanted instanceof RegExp ? wanted.test(actual) : actual === wanted);
      await eventually(async () => {
        last = await t.client.get(APPS, { namespace: t.ns, name });
        const isCurrent =
          last?.status?.observedGeneration === last?.metadata.generation &&
          matches(readyOf(last)?.reason ?? '', reason);
        return isCurrent && Object.entries(fields).every(([key, wanted]) => matches(last.status[key], wanted));
      }, 45_000).catch(() => {
        throw new Error(
          `${name} is not ${reason} with ${Object.entries(fields).join(' ')}: ${JSON.stringify(last?.status)}`,
        );
      });
      return last.status;
    };
    await t.grant('deployer');
    return t;
  };
  return s;
}
