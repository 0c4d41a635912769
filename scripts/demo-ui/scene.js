// Fills a sandbox with apps in every state that the web view shows. The demo and the browser tests share it.

import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { serveRepositories } from '../support/git-server.js';
import { APPS, billing, COMMITS, gateway, gatewayProject, object } from './manifests.js';

const RBAC = 'rbac.authorization.k8s.io';
const PATIENCE = 120_000;
const appPath = (id) => `/apis/trueup.dev/v1/namespaces/${id.replace('/', '/apps/')}`;

export class Scene {
  #refreshes = 0;

  /** `client` is a `bareClient`. `trueup(args, cwd)` resolves to what the command printed, and rejects if it fails. */
  constructor(sandbox, client, trueup) {
    Object.assign(this, { sandbox, client, trueup, project: join(sandbox.folder, 'gateway') });
  }

  write(path, objects) {
    const file = join(this.sandbox.folder, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, objects.map((one) => `${JSON.stringify(one, undefined, 2)}\n`).join('---\n'));
    return file;
  }

  /** What a server needs before it starts. */
  async prepare() {
    await this.installCrds('server');
    for (const namespace of ['platform', 'shop']) {
      await this.client.send('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
      await this.grant(namespace, 'admin', { kind: 'ServiceAccount', name: 'default', namespace });
    }
  }

  async installCrds(service) {
    const { items } = JSON.parse(await this.trueup(['install', service, '--crds-only', '-o', 'json']));
    for (const crd of items)
      await this.client.send('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', crd);
    for (const { spec } of items)
      await until(`${spec.names.kind} is served`, () =>
        this.client.send('GET', `/apis/${spec.group}/${spec.versions[0].name}/${spec.names.plural}`).catch(() => false),
      );
  }

  /** A Role for everything, or with `verbs` for less. */
  async grant(namespace, name, subject, verbs = ['*']) {
    const create = (kind, rest) =>
      this.client.send(
        'POST',
        `/apis/${RBAC}/v1/namespaces/${namespace}/${kind.toLowerCase()}s`,
        object(`${RBAC}/v1`, kind, name, rest),
      );
    await create('Role', { rules: [{ apiGroups: ['*'], resources: ['*'], verbs }] });
    await create('RoleBinding', { roleRef: { apiGroup: RBAC, kind: 'Role', name }, subjects: [subject] });
  }

  /** A server must be running. `clusters` are the fleet's. */
  async fill(clusters) {
    await Promise.all([this.#deployApps(), this.#applyBilling(), this.#rollOutGateway(clusters)]);
  }

  /** Resolves to the commit's hash. No App hears of it before it is refreshed. */
  async commit(author, subject, folders) {
    const options = { cwd: join(this.sandbox.folder, 'git', 'deploy'), env: this.sandbox.env };
    const git = (...args) =>
      promisify(execFile)('git', ['-c', `user.name=${author}`, '-c', 'user.email=dev@example.com', ...args], options);
    for (const [name, objects] of Object.entries(folders)) this.write(`git/deploy/${name}/app.yaml`, objects);
    await git('init', '--quiet', '--initial-branch=main');
    await git('add', '.');
    await git('commit', '--quiet', '--message', subject);
    return (await git('rev-parse', 'HEAD')).stdout.trim();
  }

  close() {
    this.site?.close();
  }

  async #deployApps() {
    const [first, second, third] = COMMITS;
    await this.commit(...first);
    this.site = await serveRepositories(join(this.sandbox.folder, 'git'));
    for (const [id, settings] of Object.entries(APPS)) {
      const name = id.split('/')[1];
      const source = { git: { url: `${this.site.url}/deploy`, ref: 'main' }, path: name };
      const app = object('trueup.dev/v1', 'App', name, { spec: { source, interval: '1h', ...settings } });
      await this.client.send('POST', dirname(appPath(id)), app);
    }
    for (const id of Object.keys(APPS)) await this.#reaches(id, 'Deployed');
    await this.client.send('PATCH', appPath('shop/storefront'), { spec: { approval: 'manual' } });
    await this.#reaches('shop/storefront', 'Deployed');

    await this.#deliver(await this.commit(...second), { 'shop/catalog': 'Deployed' });
    await this.#deliver(await this.commit(...third), {
      'platform/dashboards': 'PruneHeld',
      'shop/storefront': 'AwaitingApproval',
      'shop/checkout': 'Unhealthy',
    });
  }

  async #deliver(commit, reasons) {
    const annotations = { 'trueup.dev/refresh': String(++this.#refreshes) };
    for (const id of Object.keys(reasons)) await this.client.send('PATCH', appPath(id), { metadata: { annotations } });
    for (const [id, reason] of Object.entries(reasons)) await this.#reaches(id, reason, commit);
  }

  async #reaches(id, reason, commit) {
    let status;
    const hasReached = async () => {
      const app = await this.client.send('GET', appPath(id));
      ({ status } = app);
      const isCurrent = status?.observedGeneration === app.metadata.generation;
      const hasCommit = !commit || [status?.commit, status?.attemptedCommit].includes(commit);
      return isCurrent && hasCommit && status.conditions?.some((one) => one.type === 'Ready' && one.reason === reason);
    };
    await until(`${id} is ${reason}`, hasReached).catch((error) => {
      throw new Error(`${error.message}: ${JSON.stringify(status)}`);
    });
  }

  async #applyBilling() {
    for (const version of ['1.6.0', '1.7.1']) {
      const file = this.write('billing/app.yaml', billing(version));
      await this.trueup(['apply', '-a', 'billing', '-n', 'payments', '-f', file, '--create-namespace', '--wait']);
    }
    const path = '/apis/apps/v1/namespaces/payments/deployments/billing?fieldManager=kubectl-edit';
    await this.client.send('PATCH', path, { spec: { replicas: 3 } });
  }

  /** The project is left one version ahead of its clusters, so that it has a plan. */
  async #rollOutGateway(clusters) {
    this.write('gateway/trueup.yaml', [gatewayProject(clusters)]);
    this.write('gateway/gateway.yaml', gateway('1.12.0'));
    await this.trueup(['apply', '-e', 'prod', '--create-namespace', '--wait'], this.project);
    this.write('gateway/gateway.yaml', gateway('1.13.0'));
  }
}

async function until(what, check) {
  for (const deadline = Date.now() + PATIENCE; !(await check()); await sleep(100))
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
}
