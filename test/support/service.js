import { expect } from 'vitest';
import { eventually } from './process.js';

/** One of the commands that keep running, with its log as entries. It is stopped when the test ends. */
export async function startService(context, t, args, options) {
  const running = t.trueup([...args, '--listen 127.0.0.1:0'], options);
  context.onTestFinished(async ({ task }) => {
    // A service that stops by itself leaves its warm process for the next command.
    running.child.kill('SIGTERM');
    const timer = setTimeout(() => running.child.kill('SIGKILL'), 1000);
    await running;
    clearTimeout(timer);
    if (task.result?.state === 'fail') console.error(running.output().slice(-6000));
  });
  let from = 0;
  const parsed = [];
  let parsedUpTo = 0;
  const entries = () => {
    const text = running.output().slice(parsedUpTo, running.output().lastIndexOf('\n') + 1);
    parsedUpTo += text.length;
    for (const line of text.split('\n')) if (line.startsWith('{')) parsed.push(JSON.parse(line));
    return parsed;
  };
  const matches = (message, fields) => (entry) =>
    entry.message === message &&
    Object.entries(fields).every(([key, value]) =>
      value instanceof RegExp ? value.test(JSON.stringify(entry[key])) : entry[key] === value,
    );
  const service = {
    child: running.child,
    output: running.output,
    /** The entries with this message, since the last `mark`. A regular expression is tried on a field's JSON. */
    all: (message, fields = {}) => entries().slice(from).filter(matches(message, fields)),
    logged: (message, fields, patience = 30_000) =>
      eventually(() => {
        if (running.child.exitCode !== null) throw new Error(`it has ended:\n${running.output()}`);
        return service.all(message, fields)[0];
      }, patience).catch((error) => Promise.reject(new Error(`"${message}" was not logged: ${error.message}`))),
    mark: () => void (from = entries().length),
    probe: async (path) => {
      const response = await fetch(`http://${address}${path}`);
      return { status: response.status, text: await response.text() };
    },
    ready: () => eventually(async () => (await service.probe('/readyz')).status === 200),
    stop: async () => {
      running.child.kill('SIGTERM');
      const { code, stdout } = await running;
      expect({ code, stdout }).toEqual({ code: 0, stdout: '' });
    },
    kill: () => (running.child.kill('SIGKILL'), running),
  };
  const { address } = await service.logged('listening');
  return service;
}

/** Requests other than watches and the renewal of Leases. */
export const costly = ({ requests }) =>
  requests.filter(({ path }) => !/watch=true|\/leases/.test(path)).map(({ method, path }) => `${method} ${path}`);

/** Resolves once the relay has seen no such request for a while, and makes it forget those that it has. */
export async function atRest(relay, quiet = 1000) {
  // Earlier silence does not count: the service may not have heard yet of what the test has just done.
  const start = Date.now();
  const last = () => relay.requests.findLast(({ path }) => !/watch=true|\/leases\/.*\.sync/.test(path))?.time ?? 0;
  await eventually(() => Date.now() - Math.max(start, last()) > quiet);
  relay.reset();
}

/** A kubeconfig that leads through the relay, with nothing but a ServiceAccount's token. */
export async function loginAs(t, account, namespace = t.ns) {
  const token = (await t.kubectl('create token', account, '-n', namespace)).trim();
  const name = `.kubeconfig-${account}`;
  t.write({ [name]: { ...t.config, users: t.config.users.map((user) => ({ ...user, user: { token } })) } });
  return { env: { KUBECONFIG: `${t.folder}/${name}` } };
}
