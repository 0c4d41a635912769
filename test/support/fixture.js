import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, inject } from 'vitest';
import { startSandbox } from '../../scripts/support/sandbox.js';
import { getOrSet } from '../../src/base/collections.ts';
import { connect } from '../../src/index.ts';
import { ApiError, ConnectionError, tolerate } from '../../src/kube/api-error.ts';
import { acceptHeaderFor } from '../../src/kube/client.ts';
import { discover } from '../../src/kube/discovery.ts';
import { CRDS, NAMESPACES, resourcePath } from '../../src/kube/resource.ts';
import { Writer } from '../../src/kube/writer.ts';
import { isBuiltInGroup } from '../../src/objects/identity.ts';
import { runTrueup } from './command.js';
import { asText, run, scratchFolder } from './process.js';
import { startRelay } from './relay.js';

/** As a source: the project in the fixture's folder. */
export const PROJECT = Symbol('project');

/** For a file whose tests disturb the whole cluster. Pass the result to `fixture`. */
export function ownSandbox(options) {
  const sandbox = {};
  beforeAll(async () => Object.assign(sandbox, await startSandbox(options)));
  afterAll(() => sandbox.down?.());
  return sandbox;
}

/** By kubeconfig. A handshake and a discovery cost more than many a test's requests, so a worker's tests share them. */
const connections = new Map();

const connectDirectly = ({ kubeconfig }) =>
  getOrSet(connections, kubeconfig, async () => {
    const { client } = await connect({ kubeconfig });
    return { client, builtIn: (await discover(client)).kinds().filter(({ group }) => isBuiltInGroup(group)) };
  });

/**
 * A fresh namespace and a folder, with the app `app` in mind. trueup runs through a relay that records
 * its requests; kubectl and `get` go straight to the server.
 */
export async function fixture(context, sandbox = inject('sandbox'), relayOptions = {}) {
  const ns = `t-${randomBytes(4).toString('hex')}`;
  const { folder, write } = scratchFolder(context);
  const relay = await startRelay(sandbox, relayOptions);
  const config = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8'));
  config.clusters[0].cluster.server = `https://127.0.0.1:${relay.port}`;
  const kubeconfig = join(write({ '.kubeconfig': config }), '.kubeconfig');
  const [direct, cluster] = await Promise.all([connectDirectly(sandbox), connect({ kubeconfig })]);
  const groups = [`${ns}.example.com`];
  context.onTestFinished(() => [relay, cluster].forEach((open) => open.close()));
  context.onTestFinished(() => deleteDefinitions(direct.client, groups));
  await new Writer(direct.client).create(NAMESPACES, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: ns } });

  const programs = ['helm', 'kustomize', 'jsonnet', 'sops'].map((name) => [
    `TRUEUP_${name.toUpperCase()}`,
    inject('tools')[name],
  ]);
  const env = { ...sandbox.env, ...Object.fromEntries(programs), KUBECONFIG: kubeconfig };
  const words = (args) =>
    args.flatMap((arg) => (typeof arg === 'string' && !/^\/|["{]/.test(arg) ? arg.split(' ') : arg));
  const trueup = (args, options) =>
    runTrueup(words([args].flat()), {
      ...t.options,
      cwd: folder,
      ...options,
      env: { ...env, ...options?.env },
    });
  const onApp = (verb, args) => trueup([verb, '-a', 'app', '-n', ns, ...args]);
  /** `source` is objects, or the path of a file. */
  const withSource =
    (verb) =>
    (source, ...args) => {
      if (source === PROJECT) return trueup([verb, ...args]);
      if (typeof source === 'string') return onApp(verb, ['-f', [source], ...args]);
      const name = `${randomBytes(3).toString('hex')}/app.yaml`;
      write({ [name]: source });
      return onApp(verb, ['-f', name, ...args]);
    };
  const tool =
    (name) =>
    async (...args) => {
      const input = typeof args.at(-1) === 'object' ? `---\n${asText(args.pop())}` : undefined;
      const result = await run(
        inject('tools')[name],
        ['-n', ns, ...words(args), ...(name === 'kubectl' ? withoutSchemas(words(args)) : [])],
        {
          env: sandbox.env,
          cwd: folder,
          input,
        },
      );
      if (result.code !== 0) throw new Error(`${name} ${args.join(' ')}: ${result.stderr}`);
      return result.stdout;
    };
  let kinds = direct.builtIn;
  const resourceOf = async (kind) => {
    const find = () => kinds.find((resource) => [resource.kind, `${resource.kind}.${resource.group}`].includes(kind));
    if (!find()) kinds = (await discover(direct.client)).kinds();
    return find();
  };

  const t = {
    ns,
    group: groups[0],
    /** The CRDs of these API groups are deleted when the test ends. */
    groups,
    /** The defaults for `runTrueup`, such as `timings` and `ownProcess`. */
    options: {},
    folder,
    write,
    relay,
    env,
    config,
    /** For the library: through the relay. */
    cluster,
    client: new Writer(direct.client),
    resourceOf,
    trueup,
    apply: withSource('apply'),
    diff: withSource('diff'),
    status: (...args) => onApp('status', args),
    delete: (...args) => onApp('delete', args),
    kubectl: tool('kubectl'),
    helm: tool('helm'),
    get: async (kind, name, namespace = ns) => {
      const resource = await resourceOf(kind);
      return resource && direct.client.get(resource, { namespace, name });
    },
    list: async (kind, namespace = ns) => (await direct.client.list(await resourceOf(kind), { namespace })).items,
    /** The changes of a plan, as `action Kind/name`, with `details` by name. */
    plan: async (source, ...args) =>
      summarise(JSON.parse((await t.diff(source, '-o json', ...args)).stdout), 'changes'),

    /** Applies, and checks what must hold of every success: it did what the plan said, and a repeat writes nothing. */
    converge: async (source, ...args) => {
      const result = await t.apply(source, '-o json', ...args);
      expect(result.code, result.stderr).toBe(0);
      const document = JSON.parse(result.stdout);
      const planned = summarise(document, 'changes');
      expect(summarise(document, 'outcomes').actions).toEqual(planned.actions);
      relay.reset();
      const repeat = await t.apply(source, ...args);
      expect(repeat.stdout, repeat.stderr).toContain('No changes');
      expect(relay.writes().map(({ path }) => path)).toEqual([]);
      return { ...planned, all: result.all + repeat.all };
    },

    /** Applies, and checks that it is refused before any write. Returns what it printed. */
    refused: async (source, ...args) => {
      relay.reset();
      const result = await t.apply(source, ...args);
      expect(result.code, result.all).toBe(2);
      expect(relay.writes().map(({ path }) => path)).toEqual([]);
      expect(result.stderr).not.toMatch(/^\s+at |TRUEUP_DEBUG/m);
      return result.all;
    },
  };
  return t;
}

/** CRDs that piled up would slow every later discovery, and every look into a Namespace. */
async function deleteDefinitions(client, groups) {
  const writer = new Writer(client.with({ retryTimeout: 0 }));
  const isOurs = ({ metadata: { name } }) => groups.some((group) => name.endsWith(`.${group}`));
  const remove = async ({ metadata: { name, uid } }) => {
    // A test may have left objects with finalizers that nothing removes.
    if (await writer.delete(CRDS, { name, uid }))
      await writer.patch(CRDS, { name }, { metadata: { finalizers: null } }).catch(tolerate(404));
  };
  try {
    // Version 0 is answered from the server's cache, which need not decode every schema again.
    const { body } = await writer.rest.send({
      method: 'GET',
      path: resourcePath(CRDS),
      query: { resourceVersion: '0' },
      accept: acceptHeaderFor('PartialObjectMetadataList', { metadataOnly: true }),
    });
    await Promise.all((body.items ?? []).filter(isOurs).map(remove));
  } catch (error) {
    // The test may have left its control plane stopped, or the CRD may have gone meanwhile.
    if (!(error instanceof ConnectionError || error instanceof ApiError)) throw error;
  }
}

/** To validate a file, kubectl first fetches and parses the server's schemas, which is most of what it then does. */
const withoutSchemas = (args) =>
  args.includes('-f') && args.some((arg) => ['apply', 'create', 'replace'].includes(arg)) ? ['--validate=false'] : [];

function summarise(document, list) {
  const items = document[list] ?? [];
  return {
    actions: items
      .filter(({ action }) => action !== 'unchanged')
      .map(({ action, object }) => `${action} ${object.kind}/${object.name}`),
    details: Object.fromEntries(items.map((item) => [`${item.object.kind}/${item.object.name}`, item])),
    warnings: document.warnings,
    errors: document.errors,
  };
}

/** For `test.runIf`. In CI every tool is there, or the suite does not start. */
export const has = (...tools) => tools.every((name) => inject('tools')[name]);

export function ok({ code, all, stdout }) {
  expect(code, all).toBe(0);
  return stdout;
}

export const decoded = (secret) =>
  Object.fromEntries(Object.entries(secret.data ?? {}).map(([key, value]) => [key, atob(value)]));
export const paths = (change) => change.fields.map(({ type, path }) => `${type} ${path}`);
