import { expect, test } from 'vitest';
import { systemClock } from '../../src/base/clock.ts';
import { Cluster } from '../../src/kube/cluster.ts';
import { CONFIG_MAPS } from '../../src/kube/resource.ts';
import { WatchMultiplexer } from '../../src/kube/watch-multiplexer.ts';
import { fixture } from '../support/fixture.js';
import { disturb } from '../support/model/network.js';
import { configMap } from '../support/objects.js';
import { eventually } from '../support/process.js';

const RBAC = 'rbac.authorization.k8s.io';

test('one watch feeds each informer its own objects, for as long as its user may list them', async (context) => {
  const t = await fixture(context);
  const network = disturb(context, t.relay);
  const stop = new AbortController();
  let skipped = 0;
  const clock = { ...systemClock, now: () => systemClock.now() + skipped };
  const [{ cluster }, { user }] = [t.config.clusters[0], t.config.users[0]];
  const connection = new Cluster({ context: 'test', cluster, user }, {}, clock);
  context.onTestFinished(() => (stop.abort(), connection.close()));
  const privileged = connection.client.with({ signal: stop.signal });
  const multiplexer = new WatchMultiplexer(privileged);

  // Other tests share the control plane, and do not use this label.
  const label = `${t.group}/app`;
  const as = (name) => privileged.with({ impersonate: { user: `${t.ns}-${name}` } });
  const follow = (app, name) => {
    const informer = { heard: [] };
    const hear = (verb) => (objects) =>
      informer.heard.push([verb, ...[objects].flat().map(({ metadata }) => metadata.name)].join(' '));
    const options = { namespace: t.ns, labelSelector: `${label}=${app}`, within: { labelSelector: label } };
    const store = { replace: hear('list'), update: hear('update'), delete: hear('delete') };
    informer.ended = multiplexer.listAndWatch(as(name), CONFIG_MAPS, options, store).catch((error) => error.message);
    informer.hears = async (...lines) => {
      await eventually(() => informer.heard.length >= lines.length);
      expect(informer.heard.splice(0)).toEqual(lines);
    };
    return informer;
  };
  const create = async (object) => (await t.client.create(await t.resourceOf(object.kind), object)).body;
  const add = (name, app, namespace = t.ns) => create(configMap(name, {}, { namespace, labels: { [label]: app } }));
  const move = (name, app) =>
    t.client.patch(CONFIG_MAPS, { namespace: t.ns, name }, { metadata: { labels: { [label]: app } } });
  const mayList = (name) =>
    as(name)
      .list(CONFIG_MAPS, { namespace: t.ns })
      .then(Boolean, () => false);
  const watches = () => t.relay.requests.filter(({ path }) => path.includes('watch=true'));

  const [apiVersion, metadata] = [`${RBAC}/v1`, { namespace: t.ns, name: 'reader' }];
  const subjects = ['ann', 'bob'].map((name) => ({ kind: 'User', name: `${t.ns}-${name}` }));
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }];
  await create({ apiVersion, kind: 'Role', metadata, rules });
  await create({ apiVersion, kind: 'RoleBinding', metadata, subjects, roleRef: { kind: 'Role', name: 'reader' } });
  await create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: `${t.ns}-other` } });
  await add('one', 'shop');
  await eventually(() => mayList('ann'));

  // A user with no rights starts no watch, and joins none, whether or not there is anything to see.
  const refused = async (app) => {
    const { ended, heard } = follow(app, 'nobody');
    expect([await ended, heard]).toEqual([expect.stringContaining('forbidden'), []]);
  };
  await refused('shop');
  expect(t.relay.requests.filter(({ headers }) => !headers['impersonate-user'])).toEqual([]);
  const [shop, blog] = [follow('shop', 'ann'), follow('blog', 'bob')];
  await Promise.all([shop.hears('list one'), blog.hears('list')]);
  await Promise.all([refused('shop'), refused('empty')]);

  await add('foreign', 'shop', `${t.ns}-other`);
  await move('one', 'blog');
  await add('two', 'shop');
  await move('one', null);
  await Promise.all([shop.hears('delete one', 'update two'), blog.hears('update one', 'delete one')]);
  expect(watches()).toHaveLength(1);

  const reopen = network.dropWatches(() => true, { expire: true });
  await eventually(() => watches().length === 2);
  await move('two', 'blog');
  reopen();
  await Promise.all([shop.hears('list'), blog.hears('list two')]);

  await t.client.patch(await t.resourceOf('RoleBinding'), metadata, { subjects: subjects.slice(0, 1) });
  await eventually(async () => !(await mayList('bob')));
  skipped += 61_000;
  await move('two', 'shop');
  expect([await blog.ended, blog.heard]).toEqual([expect.stringContaining('forbidden'), []]);
  await shop.hears('update two');
});
