// A SourceCache of the server, and subscribers that record what they hear.

import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { childController } from '../../src/base/async.ts';
import { Log, Runtime } from '../../src/runtime/index.ts';
import { SourceCache } from '../../src/server/sources/cache.ts';
import { scratchFolder } from './process.js';

const HOUR = 3_600_000;

const secretOf = (values) =>
  values && {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'login' },
    data: Object.fromEntries(Object.entries(values).map(([key, text]) => [key, Buffer.from(text).toString('base64')])),
  };

export const said = (problems) =>
  problems.map(({ code, message, hint = '' }) => `${code}: ${message} ${hint}`).join('\n');

/** The result is also as much of a fixture as `repository` needs. */
export function sourceCache(context, { hosts, limits, variables, maxSourceDisk = Infinity } = {}) {
  const { folder, write } = scratchFolder(context);
  const env = { PATH: process.env.PATH, HOME: folder, GIT_CONFIG_NOSYSTEM: '1' };
  const [disk, stop, logged] = [join(folder, 'disk'), new AbortController(), []];
  mkdirSync(disk);
  const runtime = new Runtime(new Log((entry) => logged.push(entry)));
  const options = { allowedHosts: { source: hosts }, maxSourceDisk, variables: { ...env, TMPDIR: disk, ...variables } };
  const cache = new SourceCache(runtime, options, stop.signal, limits);
  const close = () => (stop.abort(), cache.stopped);
  context.onTestFinished(close);
  const { signal } = childController(context.signal);
  const locator = (source, { login, signers, namespace = 'team' } = {}) => ({
    source,
    namespace,
    credentials: secretOf(login),
    signers: secretOf(signers),
  });

  /** `heard` has a version for each snapshot, and a text for each error. `first` resolves to the first of them. */
  const subscribe = (source, settings = {}) => {
    const leaving = new AbortController();
    let hear;
    const subscriber = {
      heard: [],
      first: new Promise(
        (resolve) => (hear = (news) => (subscriber.heard.push(news), settings.onNews?.(), resolve(news))),
      ),
      leave: () => leaving.abort(),
      refresh: async () => (await subscription.refresh(), subscriber.heard.at(-1)),
      withTree: (task) => subscriber.snapshot.withTree(signal, async (tree) => task(tree)),
      read: (file) => subscriber.withTree((tree) => readFileSync(join(tree.folder, file), 'utf8')),
      touches: (version, ...paths) => subscriber.snapshot.touches(version, paths, signal),
    };
    const handler = {
      onSnapshot: (snapshot) => hear((subscriber.snapshot = snapshot).version),
      onError: (problems) => hear(said(problems)),
    };
    const subscription = cache.subscribe(locator(source, settings), settings.interval ?? HOUR, handler, leaving.signal);
    return subscriber;
  };

  const fetches = async () => {
    const { values } = await runtime.registry.getSingleMetric('trueup_source_fetches_total').get();
    return Object.fromEntries(values.map(({ labels, value }) => [`${labels.kind} ${labels.result}`, value]));
  };
  return { folder, write, env, disk, logged, cache, close, locator, subscribe, fetches };
}
