// Turns what trueup prints, requests, logs and measures into text that is the same on every run, for snapshots.

import { join } from 'node:path';

const SNAPSHOTS = join(import.meta.dirname, '..', 'snapshots', 'contract');
const VERBS = { POST: 'create', PUT: 'update', PATCH: 'patch', DELETE: 'delete' };
const NAMED_RESOURCES = [
  'configmaps',
  'deployments',
  'horizontalpodautoscalers',
  'jobs',
  'namespaces',
  'persistentvolumeclaims',
  'pods',
  'replicasets',
  'secrets',
];
/** How often these requests are sent depends on how long a run takes. */
const TIMED_REQUESTS = /^watch |^(get|update|patch) leases/;
/** A wait looks at a workload's Pods only if it finds the workload not ready. */
const TIMED_IN_A_WAIT = /^list (pods|replicasets)$/;
/** Whether these messages are logged depends on how busy the machine is. */
const TIMED_MESSAGES = ["waiting for the app's Lease", 'out of touch', 'in touch again'];

const sortedUnique = (lines) => [...new Set(lines)].sort();

/** Replaces whatever differs from run to run with a placeholder. */
function normalise(t, text) {
  return (
    text
      .replaceAll(t.folder, 'FOLDER')
      .replaceAll(t.ns, 'NAMESPACE')
      .replace(/127\.0\.0\.1:\d+/g, 'SERVER')
      .replace(/\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b/g, 'UID')
      .replace(/\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?Z?/g, 'TIME')
      .replace(/\bweb-\w{5,10}-\w{5}\b/g, 'web-HASH-POD')
      .replace(/\bweb-[a-z\d]{5,10}\b/g, 'web-HASH')
      .replace(/\b[\da-f]{7,}\b/g, 'DIGEST')
      .replace(/\b\d+(\.\d+)? ?m?s\b/g, 'DURATION')
      // A column is as wide as the values that the placeholders replace.
      .replace(/(?<=\w) {2,}/g, '  ')
  );
}

/** A line for each value, with its path, so that a new field only adds a line. An object's identity is one value. */
function flatten(value, path = '') {
  const keys = value !== null && typeof value === 'object' ? Object.keys(value).sort() : [];
  if (keys.length === 0 || path.endsWith('.object')) return [`${path} = ${JSON.stringify(value, keys)}`];
  return Array.isArray(value)
    ? value.flatMap((item, index) => flatten(item, `${path}[${index}]`))
    : keys.flatMap((key) => flatten(value[key], `${path}.${key}`));
}

/** A fleet's problems are listed as its clusters answer. Those of no cluster go last. */
function parseDocument(text) {
  const byCluster = (a, b) => !a.cluster - !b.cluster || (a.cluster ?? '').localeCompare(b.cluster ?? '');
  return JSON.parse(text, (key, value) => (key === 'errors' || key === 'warnings' ? value.sort(byCluster) : value));
}

/** A request as RBAC names it, such as `list secrets`. */
function describeRequest({ method, path }) {
  const { pathname, searchParams } = new URL(path, 'https://127.0.0.1');
  const [, group = '', rest] = /^\/(?:api|apis\/([^/]+))\/[^/]+\/(?:namespaces\/[^/]+\/)?(.+)/.exec(pathname) ?? [];
  if (!rest) return { name: `get ${pathname}` };
  const [resource, name] = rest.split('/');
  const verb = VERBS[method] ?? (searchParams.has('watch') ? 'watch' : name ? 'get' : 'list');
  return {
    name: `${verb} ${resource}${searchParams.has('dryRun') ? ' (dry run)' : ''}`,
    isCustom: group === 'metacontroller.k8s.io' || !/^(\w*|.*\.k8s\.io)$/.test(group),
    isOtherKind: verb === 'list' && !NAMED_RESOURCES.includes(resource),
  };
}

/**
 * A line for each kind of request, with its count in each cluster. Other tests' CRDs come and go, so they are left out.
 * Each release of Kubernetes has its own kinds, so one line has the highest count among those that are not named.
 */
function countRequests(relays, { waits }) {
  const isTimed = (name) => TIMED_REQUESTS.test(name) || (waits && TIMED_IN_A_WAIT.test(name));
  const counts = relays.map(({ requests }) => {
    const sent = requests.map(describeRequest).filter(({ name, isCustom }) => !isCustom && !isTimed(name));
    const byLine = {};
    for (const { name, isOtherKind } of sent) {
      const line = isOtherKind ? 'list each other kind' : name;
      byLine[line] = Math.max(byLine[line] ?? 0, sent.filter((other) => other.name === name).length);
    }
    return byLine;
  });
  return sortedUnique(counts.flatMap(Object.keys)).map(
    (line) => `${line}: ${counts.map((byLine) => byLine[line] ?? 0).join(' ')}`,
  );
}

/**
 * Runs commands and keeps a record of them, which `check` compares with test/snapshots/contract/NAME-*.txt. `target` is
 * the flags that name the app, and `relays` has a relay for each of its clusters.
 */
export function transcript({ expect }, t, { name, target, relays }) {
  const files = {};
  const add = (file, heading, lines) => (files[file] ??= []).push([`## ${heading}`, ...lines, ''].join('\n'));
  const run = async (title, args) => {
    for (const relay of relays) relay.reset();
    const result = await t.trueup(args);
    const heading = `${title}: trueup ${args}`;
    if (relays.length > 0) add('requests', heading, countRequests(relays, { waits: args.includes('--wait') }));
    return { ...result, heading };
  };
  return {
    json: async (title, args, flags = target) => {
      const { heading, code, stdout } = await run(title, `${args} ${flags} -o json`);
      add('json', heading, [`exit code ${code}`, ...flatten(parseDocument(stdout))]);
    },

    /** Progress is printed as concurrent writes end, so the lines of standard error are sorted. */
    text: async (title, args) => {
      const { heading, code, stdout, stderr } = await run(title, `${args} ${target}`);
      const errors = stderr.split('\n').filter(Boolean).sort();
      add('text', heading, [`exit code ${code}`, stdout.trimEnd(), ...errors.map((line) => `stderr: ${line}`)]);
    },

    /** A line for each message, and for each field that the message ever had. */
    log: (service) => {
      const entries = service
        .output()
        .trimEnd()
        .split('\n')
        .map((line) => JSON.parse(line))
        .filter(({ message }) => !TIMED_MESSAGES.includes(message));
      const lines = entries.flatMap(({ level, message, ...fields }) =>
        Object.keys(fields).map((field) => `${message} (${level}): ${field}`),
      );
      add('log', 'message (level): field', sortedUnique(lines));
    },

    /** A line for each metric's type, and for each of its labels. */
    metrics: async (service) => {
      const { text } = await service.probe('/metrics');
      const types = [...text.matchAll(/^# TYPE (\w+) (\w+)/gm)].map(([, metric, type]) => `${metric} is a ${type}`);
      const labels = [...text.matchAll(/^(\w+)\{(.*)\} /gm)].flatMap(([, metric, pairs]) =>
        [...pairs.matchAll(/(\w+)="[^"]*"/g)].map(([, label]) => `${metric} has the label ${label}`),
      );
      add('metrics', 'GET /metrics', sortedUnique([...types, ...labels]));
    },

    check: async () => {
      for (const [file, sections] of Object.entries(files))
        await expect
          .soft(normalise(t, sections.join('\n')))
          .toMatchFileSnapshot(join(SNAPSHOTS, `${name}-${file}.txt`));
    },
  };
}
