// `trueup apply`: the fast path agrees with --verify, a run does what its plan says, and a repeat writes nothing.

import { join } from 'node:path';
import { expect } from 'vitest';
import { appNamed, execute, planFor, policyOf } from '../../../src/engine/index.ts';
import { status } from '../../../src/index.ts';
import { formatPath } from '../../../src/objects/data/path.ts';
import { diffObjects } from '../../../src/objects/diff.ts';
import { loadPaths } from '../../../src/sources/paths.ts';
import { fixture } from '../fixture.js';
import { expireLease, killAtWrite } from '../kill.js';
import { driftOf, isProtected, trackMembers } from './members.js';
import { nameOf, openSite } from './site.js';
import { createSource, KINDS } from './source.js';

const shown = ({ object }) => `${object.kind}/${object.name}`;

function expectAsPlanned({ changes }, before, after) {
  for (const name of new Set([...before.keys(), ...after.keys()])) {
    const change = changes.find((planned) => shown(planned) === name);
    const [was, is] = [before.get(name), after.get(name)];
    const happened = !was ? 'create' : !is ? 'delete' : was.metadata.uid === is.metadata.uid ? 'stay' : 'replace';
    expect(happened, name).toBe(['create', 'delete', 'replace'].includes(change?.action) ? change.action : 'stay');
    if (happened !== 'stay') continue;
    const changed = diffObjects(was, is).map(({ path }) => formatPath(path));
    const bookkeeping = change ? /^status|revision|trueup\.dev\/(digest|app)|part-of/ : /^status|revision/;
    expect(
      changed.filter((path) => !bookkeeping.test(path)),
      name,
    ).toEqual(isProtected(was) ? [] : (change?.fields ?? []).map(({ path }) => path));
  }
}

export async function applyModel(context, sandbox, random) {
  const t = await fixture(context, sandbox);
  const site = await openSite('cluster', t.client, t.ns, KINDS);
  const [app, file] = [{ app: 'app', namespace: t.ns }, join(t.folder, 'app.yaml')];
  const publish = () => t.write({ 'app.yaml': source.objects() });
  const source = createSource(random, publish, { hasHardUpdates: true });
  const members = trackMembers({ sites: [site], source, declaredIn: source.objects });
  const planned = (verify) =>
    planFor(t.cluster.client, {
      app: appNamed('app', t.ns),
      policy: policyOf({ replace: true, verify }),
      load: ({ documentLookup }) => loadPaths([file], { documentLookup }),
    });
  /** What the last run applied, unless one has been killed since. */
  let applied;
  publish();

  const kill = async ({ below, chance }, during) => {
    await during();
    const point = [2 + below(4), chance(50)];
    applied = undefined;
    await killAtWrite(t, ...point, () => t.apply(file, '--replace'));
    await expireLease(t);
    return point;
  };

  const expectDriftShown = async (objects) => {
    const drifted = applied.filter((object) => driftOf(objects.get(nameOf(object)), object).length > 0);
    const reported = (await status(t.cluster, app)).objects.filter(({ drift }) => drift).map(shown);
    expect(reported, 'the drift that status shows').toEqual(expect.arrayContaining(drifted.map(nameOf)));
  };

  const check = async () => {
    const before = (await members.read()).get(site);
    if (applied) await expectDriftShown(before);
    const fast = await planned(false);
    expect(fast.changes, 'the fast path, against --verify').toEqual((await planned(true)).changes);
    for await (const _ of execute(fast, {}, {}));
    const cluster = await members.read();
    expectAsPlanned(fast, before, cluster.get(site));
    expect(members.differences(site, cluster.get(site))).toEqual([]);

    t.relay.reset();
    for await (const _ of execute(await planned(false), {}, {}));
    expect(t.relay.writes().map(({ path }) => path)).toEqual([]);
    expect((await planned(true)).hasChanges).toBe(false);
    applied = source.objects().filter((object) => !isProtected(cluster.get(site).get(nameOf(object))));
    members.onNewProcess();
    await members.tidy(cluster);
  };

  const none = (_, during) => during();
  return {
    moves: members.moves(),
    faults: { none, 'none again': none, 'killed at a write': kill },
    check,
  };
}
