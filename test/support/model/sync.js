// `trueup sync` of one app in one cluster, and the parts of its oracle that a fleet's sync shares.

import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { fixture } from '../fixture.js';
import { isGuarded, isProtected, isReady, trackMembers } from './members.js';
import { disturb } from './network.js';
import { runService, unlessEqual } from './service.js';
import { nameOf, openSite } from './site.js';
import { createSource, KINDS } from './source.js';

const shown = ({ object }) => `${object.kind}/${object.name}`;

/** `status` is one cluster's part of `trueup status -o json`. */
export function statusComplaints(status, site, objects, declared) {
  const rows = status?.objects ?? [];
  const wanted = declared.map((object) => [nameOf(object), isReady(objects.get(nameOf(object)))]);
  const listed = rows.filter(({ kept }) => !kept).map((row) => [shown(row), row.state === 'ready']);
  const keptInVain = rows.filter((row) => row.kept && !(objects.has(shown(row)) && isGuarded(objects.get(shown(row)))));
  const { state, refused, problems } = status?.sync ?? {};
  return [
    ...unlessEqual('the readiness of its objects', listed.map(String).sort(), wanted.map(String).sort()),
    ...unlessEqual('what it shows as kept, with no guard', keptInVain.map(shown), []),
    ...rows.flatMap((row) => (row.drift && !row.protected ? `${shown(row)} has drifted: ${row.drift}` : [])),
    ...unlessEqual('the last run', status?.lastRun, 'succeeded'),
    ...unlessEqual('the sync', { state, refused, problems }, { state: 'running', problems: [] }),
  ].map((text) => `in the status of ${site.name}, ${text}`);
}

/** `run(verb, ...flags)` resolves to a command's JSON for each site. */
export function syncOracle({ sites, members, declaredIn, run }) {
  return {
    read: members.read,
    tidy: members.tidy,
    onNewProcess: members.onNewProcess,
    leasesIn: sites,
    differences: (cluster) => sites.flatMap((site) => members.differences(site, cluster.get(site))),
    status: async (cluster, running) => {
      const [statuses, readiness] = await Promise.all([run('status'), running.probe('/readyz')]);
      const allReady = sites.every((site) =>
        declaredIn(site).every((one) => isReady(cluster.get(site).get(nameOf(one)))),
      );
      return [
        ...sites.flatMap((site, at) => statusComplaints(statuses[at], site, cluster.get(site), declaredIn(site))),
        ...unlessEqual(`/readyz (${readiness.text})`, readiness.status, allReady ? 200 : 503),
      ];
    },
    verify: async (cluster) => {
      const [fast, verified] = [await run('diff', '--replace'), await run('diff', '--replace --verify')];
      return sites.flatMap((site, at) => {
        const isDue = (change) =>
          !['unchanged', 'keep'].includes(change.action) && !isProtected(cluster.get(site).get(shown(change)));
        return [
          ...unlessEqual(`what --verify finds in ${site.name}`, verified[at]?.changes?.filter(isDue), []),
          ...unlessEqual(`the fast path's plan for ${site.name}`, fast[at]?.changes, verified[at]?.changes),
        ];
      });
    },
  };
}

export async function syncModel(context, sandbox, random) {
  const t = await fixture(context, sandbox);
  const site = await openSite('cluster', t.client, t.ns, KINDS);
  const file = join(t.folder, 'app.yaml');
  const save = (content) => renameSync(join(t.write({ draft: content }), 'draft'), file);
  const source = createSource(random, () => save(source.objects()), { hasHardUpdates: true });
  const members = trackMembers({ sites: [site], source, declaredIn: source.objects });
  const run = async (verb, ...flags) => {
    const { stdout } = await (verb === 'diff' ? t.diff(file, '-o json', ...flags) : t.status('-o json'));
    return [JSON.parse(stdout)];
  };
  save(source.objects());
  const service = await runService(context, t, random, {
    args: ['sync -a app --replace -n', t.ns, '-f', file],
    networks: [disturb(context, t.relay, sandbox)],
    ...syncOracle({ sites: [site], members, declaredIn: source.objects, run }),
  });
  return { ...service, moves: members.moves() };
}
