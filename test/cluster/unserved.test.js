// A member that is dropped while its kind is out of sight.

import { describe, expect, test } from 'vitest';
import { discover } from '../../src/kube/discovery.ts';
import { CRDS } from '../../src/kube/resource.ts';
import { fixture, ok } from '../support/fixture.js';
import { configMap, crd, widget } from '../support/objects.js';
import { eventually } from '../support/process.js';

const untilServed = (t, served) =>
  eventually(async () => (await discover(t.client)).versionsOf(`Widget.${t.group}`).length > 0 === served);
const recordedKinds = async (t) =>
  (await t.get('Secret', 'trueup.app')).metadata.annotations['applyset.kubernetes.io/contains-group-kinds'];
const WAITS = 'must wait for a later run: its CRD serves no version';

describe.concurrent('a member whose CRD serves no version', () => {
  test('stays recorded, even without an inventory, and is deleted once it is served', async (context) => {
    const t = await fixture(context);
    const serve = async (served) => {
      await t.client.apply(CRDS, crd(t.group, { served }), { fieldManager: 'other' });
      await untilServed(t, served);
    };
    await serve(true);
    ok(await t.apply([configMap('a'), widget(t.group, 'w')]));
    await serve(false);
    expect((await t.converge([configMap('a')])).all).toContain(`1 object of that kind ${WAITS}`);
    await t.kubectl('patch secret trueup.app --type=merge -p', '{"data":{"inventory":null}}');
    expect((await t.converge([configMap('a')])).all).toContain(`any objects of that kind ${WAITS}`);

    t.relay.intercept = ({ path }, { status }) => path.includes('/customresourcedefinitions?') && status(403);
    expect((await t.apply([configMap('a')])).stderr).toContain('without permission to list CRDs');
    t.relay.intercept = undefined;
    expect(await recordedKinds(t)).toContain('Widget');

    expect((await t.delete()).stderr).toContain(`the app is not gone, since Widget.${t.group} cannot be listed`);
    await serve(true);
    ok(await t.delete());
    expect(await t.list(`Widget.${t.group}`)).toEqual([]);
  });

  test('stays recorded if the same run changes the CRD, and is pruned through a version that replaces its own', async (context) => {
    const t = await fixture(context);
    ok(await t.apply([crd(t.group), widget(t.group, 'a'), widget(t.group, 'b')]));
    const renewed = crd(t.group, { served: false });
    renewed.spec.versions.push({ ...renewed.spec.versions[0], name: 'v2', served: true, storage: false });
    ok(await t.apply([renewed, { ...widget(t.group, 'b'), apiVersion: `${t.group}/v2` }]));
    const resource = { ...(await t.resourceOf(`Widget.${t.group}`)), version: 'v2' };
    const names = async () =>
      (await t.client.list(resource, { namespace: t.ns })).items.map(({ metadata }) => metadata.name);
    expect(await names()).toEqual(['b']);

    const off = structuredClone(renewed);
    off.spec.versions[1].served = false;
    const { code, stderr } = await t.apply([off]);
    expect([code, stderr]).toEqual([0, expect.stringContaining(`1 object of that kind ${WAITS}`)]);
    await untilServed(t, false);
    ok(await t.apply([renewed]));
    await untilServed(t, true);
    expect((await t.converge([renewed])).actions).toEqual(['delete Widget/b']);
    expect([await names(), await recordedKinds(t)]).toEqual([[], expect.not.stringContaining('Widget')]);
  });
});
