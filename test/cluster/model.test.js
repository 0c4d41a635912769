// Random sequences of source edits, foreign edits and killed runs. To run it long, or to repeat a failure:
//   TRUEUP_SEED=100 TRUEUP_SEEDS=20 TRUEUP_STEPS=200 npx vitest run model

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { requestOf } from '../../src/engine/plan/library.ts';
import { planFor } from '../../src/engine/plan/planner.ts';
import { apply } from '../../src/index.ts';
import { diffObjects } from '../../src/objects/diff.ts';
import { formatPath } from '../../src/objects/data/path.ts';
import { loadPaths } from '../../src/sources/paths.ts';
import { fixture } from '../support/fixture.js';
import { expireLease, killAtWrite } from '../support/kill.js';
import { annotated, configMap, deployment, secret, service } from '../support/objects.js';
import { asText } from '../support/process.js';
import { seeded } from '../support/random.js';

const setting = (name, otherwise) => Number(process.env[`TRUEUP_${name}`] ?? otherwise);
const [FIRST_SEED, SEEDS, STEPS] = [setting('SEED', 1), setting('SEEDS', 3), setting('STEPS', 25)];
const KINDS = ['ConfigMap', 'Secret', 'Service', 'Deployment'];
const PART_OF = 'applyset.kubernetes.io/part-of';
const nameOf = ({ kind, metadata }) => `${kind}/${metadata.name}`;

function randomObject({ pick, chance, below }) {
  const name = pick(['a', 'b']);
  const some = (keys) => Object.fromEntries(keys.filter(() => chance(70)).map((key) => [key, pick(['x', 'y'])]));
  const metadata = { labels: some(['team', 'tier']) };
  const env = Object.entries(some(['A', 'B'])).map(([key, value]) =>
    value === 'x' ? { name: key, value } : { name: key, valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
  );
  const spec = {
    replicas: 0,
    container: { image: `app:${below(2)}`, env },
    ...(chance(30) && { strategy: { type: 'Recreate' } }),
  };
  return pick([
    configMap(name, some(['p', 'q']), { ...metadata, ...(chance(20) && annotated({ ignore: 'data.p' })) }),
    { ...configMap('frozen', { p: pick(['x', 'y']) }, metadata), immutable: true },
    secret(name, some(['p', 'q']), metadata),
    service(name, { ports: [{ name: 'http', port: pick([80, 81]) }] }, metadata),
    deployment(name, spec, metadata),
  ]);
}

/** A merge patch that a person or a controller might send. */
function randomEdit({ pick }, live) {
  const image = () => ({
    containers: live.spec.template.spec.containers.map((container) => ({ ...container, image: 'edited' })),
  });
  const byKind = {
    ConfigMap: () => ({ data: { [pick(['p', 'q', 'extra'])]: pick(['x', 'edited', null]) } }),
    Secret: () => ({ data: { [pick(['p', 'q', 'extra'])]: pick([btoa('edited'), null]) } }),
    Service: () => ({ spec: { ports: [{ name: 'http', port: pick([80, 82]) }] } }),
    Deployment: () => ({ spec: pick([{ minReadySeconds: 5 }, { template: { spec: image() } }]) }),
  };
  const metadata = pick([
    { labels: { team: 'edited' } },
    { labels: { tier: null } },
    { labels: { foreign: 'yes' } },
    { managedFields: [{}] },
  ]);
  return live.immutable ? { metadata } : pick([{ metadata }, byKind[live.kind](), byKind[live.kind]()]);
}

describe.concurrent('the model', () => {
  test.for([...Array(SEEDS).keys()].map((n) => FIRST_SEED + n))(
    'holds for seed %i',
    { timeout: 60_000 + STEPS * 5000 },
    async (seed, context) => {
      const t = await fixture(context);
      const random = seeded(seed);
      const file = join(t.folder, 'app.yaml');
      const source = new Map([['ConfigMap/anchor', configMap('anchor')]]);
      const history = [];
      const log = [];
      const cluster = async () => {
        const objects = (await Promise.all(KINDS.map((kind) => t.list(kind)))).flat();
        return new Map(
          objects
            .filter(({ metadata }) => !/^(trueup|kube-root)/.test(metadata.name))
            .map((object) => [nameOf(object), object]),
        );
      };
      const planned = (verify) =>
        planFor(t.cluster.client, {
          ...requestOf(t.cluster, { app: 'app', namespace: t.ns, replace: true, verify }),
          load: (documentLookup) => loadPaths([file], { documentLookup }),
        });
      const save = () => writeFileSync(file, asText([...source.values()]));
      const patch = async (live, body) => {
        const path = `/${live.kind === 'Deployment' ? 'apis/apps' : 'api'}/v1/namespaces/${t.ns}/${live.kind.toLowerCase()}s/${live.metadata.name}`;
        await t.client.rest.send({
          method: 'PATCH',
          path,
          query: { fieldManager: 'kubectl-edit' },
          contentType: 'application/merge-patch+json',
          body: () => JSON.stringify(body),
        });
      };

      const moves = {
        declare: () => [randomObject(random)].map((object) => source.set(nameOf(object), object) && object),
        drop: () =>
          [random.pick([...source.keys()])].filter((name) => name !== 'ConfigMap/anchor' && source.delete(name)),
        revert: () => {
          if (history.length === 0) return;
          source.clear();
          for (const object of random.pick(history)) source.set(nameOf(object), object);
        },
        edit: async (members) => {
          const live = random.pick(members);
          const edit = randomEdit(random, live);
          await patch(live, edit);
          return [nameOf(live), edit];
        },
        remove: async (members) => {
          const live = random.pick(members);
          await t.client.delete(await t.resourceOf(live.kind), { ...live.metadata, resourceVersion: undefined });
          return nameOf(live);
        },
        copy: async (members) => {
          const { labels, annotations } = random.pick(members).metadata;
          await t.client.create(
            await t.resourceOf('ConfigMap'),
            configMap(`foreign-${log.length}`, { a: 'b' }, { namespace: t.ns, labels, annotations }),
          );
        },
        kill: async () => {
          save();
          const point = [2 + random.below(4), random.chance(50)];
          await killAtWrite(t, ...point, () => t.apply(file, '--replace'));
          await expireLease(t);
          return point;
        },
      };

      for (let step = 0; step < STEPS; step++) {
        for (let count = 1 + random.below(4); count > 0; count--) {
          const members = [...(await cluster()).values()].filter(
            ({ metadata }) => !metadata.name.startsWith('foreign'),
          );
          const move =
            members.length < 3
              ? 'declare'
              : random.pick([
                  'declare',
                  'declare',
                  'declare',
                  'drop',
                  'revert',
                  'edit',
                  'edit',
                  'edit',
                  'remove',
                  'copy',
                  'kill',
                ]);
          log.push(`${move} ${JSON.stringify(await moves[move](members))}`);
        }
        save();
        history.push([...source.values()]);
        const story = `step ${step}:\n${log.slice(-10).join('\n')}\n`;
        log.push('apply');

        const before = await cluster();
        const fast = await planned(false);
        expect(fast.changes, story).toEqual((await planned(true)).changes);
        for await (const _ of apply(fast));
        const after = await cluster();

        for (const name of new Set([...before.keys(), ...after.keys()])) {
          const change = fast.changes.find(({ object }) => `${object.kind}/${object.name}` === name);
          const [was, is] = [before.get(name), after.get(name)];
          const happened = !was ? 'create' : !is ? 'delete' : was.metadata.uid === is.metadata.uid ? 'stay' : 'replace';
          expect(happened, `${story}${name}`).toBe(
            ['create', 'delete', 'replace'].includes(change?.action) ? change.action : 'stay',
          );
          if (!change) expect(is, `${story}${name} is not ours`).toEqual(was);
          if (happened !== 'stay') continue;
          const changed = diffObjects(was, is).map(({ path }) => formatPath(path));
          expect(
            changed.filter((path) => !/^status|trueup\.dev\/(digest|app)|part-of|revision/.test(path)),
            `${story}${name}`,
          ).toEqual((change?.fields ?? []).map(({ path }) => path));
        }
        // With its managedFields wiped before an inventory could record it, an object cannot be told from a copy.
        const provable = ({ metadata }) =>
          metadata.labels?.[PART_OF] &&
          metadata.managedFields?.some(({ manager, operation }) => manager === 'trueup' && operation === 'Apply');
        expect(
          [...after.values()].filter((object) => provable(object) && !source.has(nameOf(object))).map(nameOf),
          story,
        ).toEqual([]);

        t.relay.reset();
        for await (const _ of apply(await planned(false)));
        expect(
          t.relay.writes().map(({ path }) => path),
          story,
        ).toEqual([]);
        expect((await planned(true)).hasChanges, story).toBe(false);
      }
    },
  );
});
