// The fixture of the upgrade test, and the samples that stand in for a release that cannot be built.

import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inject } from 'vitest';
import { backUp, CRDS, restore } from './backup.js';
import { fixture, ok } from './fixture.js';
import { run } from './process.js';
import { isObjectWrite } from './relay.js';
import { restClient } from './rest.js';
import { samplePath, sampleText } from './samples.js';
import { startService } from './service.js';

/** Stands for the relay's address, which fleets and saved plans record. */
const SERVER = 'RELAY_ADDRESS';

/** A sample is lines of JSON: its namespace, and then each object and file. */
const sampleName = (commit, name) => `releases/${commit}/${name}.jsonl`;
const parseLines = (text) =>
  text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

export const readSample = (context, commit, name) => sampleText(context, sampleName(commit, name));

/**
 * The context `sandbox` is the shared control plane, behind the relay, and `hub` is the given sandbox. With a `sample`,
 * `ns` is the namespace that the sample was made in, since digests and ApplySet IDs depend on it.
 */
export async function upgradeFixture(context, { sample, hub }) {
  const t = await fixture(context);
  const ns = sample ? parseLines(sample)[0].namespace : t.ns;
  const group = `${ns}.example.com`;
  const apis = { sandbox: restClient(inject('sandbox')), hub: hub && restClient(hub) };
  if (hub) {
    const other = JSON.parse(readFileSync(hub.kubeconfig, 'utf8'));
    const sections = ['clusters', 'users', 'contexts'].map((key) => [key, [...t.config[key], ...other[key]]]);
    t.write({ '.kubeconfig': { ...t.config, ...Object.fromEntries(sections) } });
  }
  // The fixture deletes only the CRD of its own namespace.
  if (sample) context.onTestFinished(() => apis.sandbox('DELETE', `${CRDS}/widgets.${group}`, { tolerated: 404 }));
  const server = `https://127.0.0.1:${t.relay.port}`;

  const commandOf = (trueup) => ({
    attempt: trueup,
    /** Runs a command that must succeed. Resolves to what it printed. */
    run: async (args) => ok(await trueup(args)),
    json: async (args) => JSON.parse(ok(await trueup(`${args} -o json`))),
    start: (args) => startService(context, { trueup }, [args]),
  });
  const words = (args) => [args].flat().flatMap((arg) => arg.split(' '));

  return {
    ns,
    group,
    /** A namespace that no sample names. */
    freshNamespace: `${t.ns}-fresh`,
    /** Whether the objects come from a sample, and so have other UIDs than the release saw. */
    isRestored: Boolean(sample),
    write: t.write,
    kubectl: t.kubectl,
    relay: t.relay,
    api: apis.sandbox,
    hubApi: apis.hub,
    today: commandOf(t.trueup),
    released: ({ command }) =>
      commandOf((args) => run(process.execPath, [command, ...words(args)], { cwd: t.folder, env: t.env })),

    /** The writes to members since the last call, sorted, as `METHOD namespace/plural/name`. `ns` is left out. */
    written: () =>
      t.relay.requests
        .splice(0)
        .filter((request) => isObjectWrite(request) && !request.path.includes('/events'))
        .map(({ method, path }) => `${method} ${path.replace(/\?.*|.*\/namespaces\//g, '')}`)
        .map((write) => write.replace(new RegExp(` ${ns}[-/]`), ' '))
        .sort(),

    /** `stored` has the API paths of what the release left in each context, and the names of its `files`. */
    record: async (commit, name, { files = [], ...stored }) => {
      const lines = [{ namespace: ns }];
      for (const [cluster, paths] of Object.entries(stored))
        lines.push(...(await backUp(apis[cluster], paths)).map((entry) => ({ cluster, ...entry })));
      for (const file of files) {
        const encoding = file.endsWith('.json') ? 'utf8' : 'base64';
        lines.push({ file, encoding, content: readFileSync(join(t.folder, file), encoding) });
      }
      const path = samplePath(context, sampleName(commit, name));
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, lines.map((line) => `${JSON.stringify(line).replaceAll(server, SERVER)}\n`).join(''));
    },

    restore: async () => {
      const lines = parseLines(sample.replaceAll(SERVER, server));
      for (const [name, api] of Object.entries(apis))
        await restore(
          api,
          lines.filter(({ cluster }) => cluster === name),
        );
      for (const { file, content, encoding } of lines) if (file) t.write({ [file]: Buffer.from(content, encoding) });
    },
  };
}
