import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { describe, expect, inject, test } from 'vitest';
import { appNamed } from '../../src/engine/model/app.ts';
import { readApplySetParent } from '../../src/engine/record/parent.ts';
import { fixture, ok } from '../support/fixture.js';
import { configMap, deployment, secret } from '../support/objects.js';
import { asText, run } from '../support/process.js';
import { sampleJson } from '../support/samples.js';

const SOURCE = [configMap('a'), secret('b', { key: 'value' })];
const patchParent = (t, patch) => t.kubectl('patch secret trueup.app --type=merge -p', JSON.stringify(patch));
const dryRuns = (t) => t.relay.requests.filter(({ path }) => path.includes('dryRun')).length;

describe.concurrent("an app's record", () => {
  test('is an ApplySet that kubectl recognises, and will not touch', async (context) => {
    const t = await fixture(context);
    ok(await t.apply(SOURCE));
    const args = ['apply', '-n', t.ns, '--prune', '--applyset=trueup.app', '-f', '-'];
    const { stderr } = await run(inject('tools').kubectl, args, {
      env: { ...t.env, KUBECTL_APPLYSET: 'true' },
      input: asText(configMap('x')),
    });
    expect(stderr).toContain('managed by tooling "trueup"');
  });

  test.for([
    ['lost', null],
    ['damaged', btoa('not gzip')],
  ])('with a %s inventory costs time once, and nothing else', async ([, inventory], context) => {
    const t = await fixture(context);
    ok(await t.apply([...SOURCE, configMap('pruned')]));
    await patchParent(t, { data: { inventory } });
    expect((await t.status()).stderr).toContain('drift cannot be seen');
    expect((await t.converge(SOURCE)).actions).toEqual(['delete ConfigMap/pruned']);
    expect(dryRuns(t)).toBe(0);
  });

  test.for([
    [{ metadata: { annotations: { 'trueup.dev/format': '2' } } }, 'has format 2, which is newer'],
    [{ data: { inventory: gzipSync('{"version":2}').toString('base64') } }, 'has format 2, which is newer'],
    [
      { metadata: { annotations: { 'applyset.kubernetes.io/tooling': 'kubectl/v1.34' } } },
      'an ApplySet that kubectl manages',
    ],
    [{ metadata: { labels: null, annotations: null } }, 'trueup did not make it'],
  ])('that is not ours to write is refused (%#)', async ([patch, message], context) => {
    const t = await fixture(context);
    ok(await t.apply(SOURCE));
    await patchParent(t, patch);
    expect(await t.refused([configMap('new')])).toContain(message);
    expect((await t.delete()).stderr).toContain(message);
  });

  test('is split when it outgrows one Secret, and leaves no piece behind', async (context) => {
    const t = await fixture(context);
    const wide = (n) =>
      configMap(
        `c${n}`,
        Object.fromEntries(Array.from({ length: 1000 }, () => [randomBytes(150).toString('base64url'), ''])),
      );
    const source = [...Array(8).keys()].map(wide);
    const pieces = async () =>
      (await t.list('Secret')).map(({ metadata }) => metadata.name).filter((name) => !name.includes('revision'));
    await t.converge(source);
    expect([await pieces(), dryRuns(t)]).toEqual([['trueup.app', 'trueup.app.inventory.1'], 0]);
    await t.converge(source.slice(0, 1));
    expect(await pieces()).toEqual(['trueup.app']);
    await t.converge(source);
    ok(await t.delete());
    expect(await t.list('Secret')).toEqual([]);
  });

  test('remembers documents without mistaking them: moved, repeated, in a List or with drift', async (context) => {
    const t = await fixture(context);
    const list = { apiVersion: 'v1', kind: 'List', items: [configMap('one'), deployment('two', { replicas: 0 })] };
    await t.converge([list, ...SOURCE]);
    expect((await t.converge([...SOURCE, list].reverse())).actions).toEqual([]);
    expect(await t.refused([list, ...SOURCE, { ...SOURCE[0], data: { other: 'value' } }])).toMatch(
      /app\.yaml:\d+: ConfigMap \S+\/a: is declared twice, here and at \S+app\.yaml:\d+/,
    );
    await t.kubectl('scale deployment two --replicas=1');
    await t.kubectl('delete secret b');
    expect((await t.converge([list, ...SOURCE])).actions).toEqual(['update Deployment/two', 'create Secret/b']);

    list.items[0] = configMap('one', { colour: 'plum' });
    t.relay.intercept = ({ isWrite, path }, { status }) => isWrite && path.includes('/configmaps/one') && status(403);
    expect((await t.apply([list, ...SOURCE])).code).toBe(2);
    t.relay.intercept = undefined;
    expect((await t.converge([list, ...SOURCE])).actions).toEqual(['update ConfigMap/one']);
  });

  test('of format 1 opens', async (context) => {
    const t = await fixture(context);
    const sample = sampleJson(context, 'parent-v1.json');
    await t.kubectl('-n default apply -f -', sample);
    const { scope, state, key, inventory, documents } = await readApplySetParent(
      t.client,
      appNamed('sample', 'default'),
    );
    expect([scope.kinds, state, key.length, documents.size]).toEqual([
      ['ConfigMap', 'Deployment.apps', 'PersistentVolumeClaim'],
      'succeeded',
      32,
      2,
    ]);
    expect(Object.fromEntries(inventory)).toEqual({
      'ConfigMap/default/settings': {
        uid: expect.any(String),
        digest: expect.stringMatching(/^\w{32}$/),
        time: expect.stringMatching(/Z$/),
        fields: expect.stringContaining('f:colour'),
      },
      'Deployment.apps/default/web': expect.objectContaining({ ceded: ['f:spec\0f:replicas'] }),
      'PersistentVolumeClaim/default/data': expect.objectContaining({ retired: true }),
    });
  });
});
