// A pool of renderers, and Apps whose source is a fixture's folder.

import { realpathSync } from 'node:fs';
import { afterAll, beforeAll, inject } from 'vitest';
import { connectTargets } from '../../src/app/connect.ts';
import { Log } from '../../src/runtime/log.ts';
import { Runtime } from '../../src/runtime/runtime.ts';
import { RendererPool } from '../../src/server/render/pool.ts';

/** `options.allowCode` and `options.allowedHosts` may be changed while it runs. */
export function startPool(signal, { variables, ...more } = {}) {
  const programs = ['helm', 'kustomize', 'jsonnet', 'sops'].map((name) => [
    `TRUEUP_${name.toUpperCase()}`,
    inject('tools')[name],
  ]);
  const runtime = new Runtime(new Log(() => {}));
  const options = {
    namespace: 'unused',
    allowCode: [],
    allowedHosts: { source: ['127.0.0.1'] },
    renderTimeout: 100_000,
    variables: { PATH: process.env.PATH, ...Object.fromEntries(programs), ...variables },
    ...more,
  };
  return { pool: new RendererPool(runtime, options, signal), runtime, options };
}

/** One pool for a whole file. */
export function sharedPool(options) {
  const [shared, stop] = [{}, new AbortController()];
  beforeAll(() => void Object.assign(shared, startPool(stop.signal, options)));
  afterAll(() => stop.abort());
  return shared;
}

/** Renders the App `app` of the fixture's namespace. A failure is returned, as `problems` and their `text`. */
export async function renderIn({ pool }, t, { path, ...spec } = {}, more = {}) {
  const { namespace = t.ns, chart, commit, credentials, signal = new AbortController().signal } = more;
  const { source = { git: { url: 'https://git.example/repository.git' }, path }, cluster = t.cluster } = more;
  const [warnings, inputs] = [[], { paths: new Set(), objects: [] }];
  const tree = { folder: realpathSync(t.folder), chart, excluded: [] };
  const request = {
    app: { apiVersion: 'trueup.dev/v1', kind: 'App', metadata: { name: 'app', namespace }, spec: { source, ...spec } },
    locator: { source, namespace, credentials },
    snapshot: { version: '1', commit, withTree: (_, task) => task(tree) },
    env: { connect: async () => cluster, signal, variables: {}, onWarning: (warning) => warnings.push(warning) },
    home: cluster.client,
    inputs,
    isUnreviewed: more.isUnreviewed,
  };
  const outcome = await pool
    .withSource(request, async ({ env, spec: resolved, render }) => {
      const { connected } = await connectTargets(env, resolved, resolved.targets);
      const rendering = await render(connected);
      const [desired] = rendering.desired.values();
      return { env, spec: resolved, connected, rendering, desired, objects: desired.objects };
    })
    .catch((error) => ({ problems: error.problems, text: error.message }));
  return { ...outcome, warnings, inputs, paths: [...inputs.paths].sort() };
}

/** The `data` of each object that `renderIn` has given, or else why it failed. */
export const dataOf = ({ objects, text }) => text ?? objects.map(({ data }) => data);
