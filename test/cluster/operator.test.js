// Controllers in files, and the manifests that install them.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { fixture, ok } from '../support/fixture.js';
import { configMap, secret, widget } from '../support/objects.js';
import { conditionIn, operator, rule } from '../support/operator.js';
import { eventually } from '../support/process.js';
import { loginAs, startService } from '../support/service.js';

const EXAMPLE = readFileSync(join(ROOT, 'examples/operator/website.ts'), 'utf8');
const website = (t, spec) => ({ apiVersion: `${t.group}/v1`, kind: 'Website', metadata: { name: 'blog' }, spec });
const may = (t, account) => (action) =>
  t.kubectl('auth can-i', action, '--as', `system:serviceaccount:${account}`).then(
    () => true,
    () => false,
  );

describe.concurrent('controllers in files', () => {
  test("the README's operator runs as it stands, brings its CRD, and reloads", async (context) => {
    expect(readFileSync(join(ROOT, 'README.md'), 'utf8')).toContain(EXAMPLE);
    const t = await fixture(context);
    const source = EXAMPLE.replace('example.com', t.group);
    t.write({ 'website.ts': source });
    const running = await startService(context, t, ['controller -f website.ts --watch']);
    await running.ready();
    await expect(t.kubectl('apply -f -', website(t, { image: 'a', replicas: -1 }))).rejects.toThrow(
      'greater than or equal to 0',
    );
    await t.kubectl('apply -f -', website(t, { image: 'registry.example/blog:1' }));
    await eventually(async () => (await t.get(`Website.${t.group}`, 'blog')).status?.ready);

    t.write({ 'website.ts': `${source} {` });
    await running.logged('cannot reload');
    await t.kubectl('delete service blog --wait=false');
    await eventually(() => running.all('child created', { object: /Service/ }).length === 2);

    t.write({
      'website.ts': source
        .replace('image: z.string(),', 'image: z.string(), port: z.int().default(81),')
        .replace('port: 80', 'port: parent.spec.port'),
    });
    await eventually(async () => (await t.get('Service', 'blog')).spec.ports.map(({ port }) => port).join() === '81');
    expect(running.all('CRD applied')).toHaveLength(2);
    await running.stop();
  });

  test('a decorator reads what is related, and a function that throws, hangs or forgets deletes nothing', async (context) => {
    const t = await fixture(context);
    t.write({
      'decorator.mjs': `import { defineDecorator } from 'trueup/controller';
export const copier = defineDecorator({
  name: 'copier',
  timeoutSeconds: 0.3,
  parent: { apiVersion: 'v1', kind: 'ConfigMap', labelSelector: { matchLabels: { copy: 'yes' } } },
  children: { copies: { apiVersion: 'v1', kind: 'Secret' } },
  related: { sources: { apiVersion: 'v1', kind: 'Secret' } },
  select: ({ data }) => ({ sources: { names: [data.from] } }),
  async sync({ parent, related }) {
    const { data } = related.sources[parent.data.from];
    if (parent.data.fault === 'throw') throw new Error('cannot use ' + atob(data.password));
    if (parent.data.fault === 'hang') await new Promise(() => {});
    if (parent.data.fault === 'forget') return { labels: {} };
    delete parent.metadata;
    return { labels: { copied: 'yes' }, children: [{ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'copy' }, data }] };
  },
});`,
    });
    const declare = (fault = '') =>
      t.kubectl('apply -f -', configMap('c', { from: 'source', fault }, { labels: { copy: 'yes' } }));
    const rotate = async (password) => {
      await t.kubectl('apply --server-side -f -', secret('source', { password }));
      await eventually(async () => (await t.get('Secret', 'copy'))?.data.password === btoa(password));
    };
    await declare();
    const running = await startService(context, t, ['controller -f decorator.mjs -n', t.ns]);
    await rotate('first');
    await rotate('planted-marker');
    expect((await t.get('ConfigMap', 'c')).metadata.labels.copied).toBe('yes');
    for (const [fault, problems] of Object.entries({
      throw: /sync failed at decorator.mjs:11: cannot use \(hidden\)/,
      hang: /did not finish in 0.3s/,
      forget: /returned no children/,
    })) {
      await declare(fault);
      await running.logged('sync failed', { problems });
    }
    expect(running.all('child deleted')).toEqual([]);
    expect(JSON.stringify((await t.get('Secret', 'copy')).metadata)).not.toContain(btoa('planted-marker'));
  });

  test('render needs no cluster, and says what is wrong with a file', async (context) => {
    const op = await operator(context, {
      spec: { childResources: [rule('configmaps')] },
      hooks: {
        sync: ({ children }) => ({
          children: [configMap('a', { seen: Object.keys(children['ConfigMap.v1']).join() })],
        }),
      },
    });
    const { t } = op;
    t.write({
      'website.ts': EXAMPLE.replace('example.com', t.group),
      'typo.ts': EXAMPLE.replace('children: {', 'childern: {'),
      'blog.yaml': website(t, { image: 'blog:1' }),
      'bad.yaml': website(t, { image: 1 }),
      'controller.yaml': op.controller,
      'parent.yaml': [widget(t.group, 'w'), configMap('observed')],
    });
    const render = (...args) =>
      t.trueup(['controller render -o json', ...args], { env: { KUBECONFIG: '/nonexistent' } });
    const result = await render('-f website.ts blog.yaml');
    expect(JSON.parse(ok(result)).items).toMatchObject([
      { kind: 'Deployment', spec: { replicas: 1 } },
      { kind: 'Service' },
    ]);
    expect(result.stderr).toBe('Website blog: status: {"ready":false}\n');
    expect(JSON.parse(ok(await render('-f controller.yaml parent.yaml', ...op.hookHost))).items).toMatchObject([
      { data: { seen: 'observed' } },
    ]);
    for (const [args, message] of [
      ['-f website.ts bad.yaml', /Website default\/blog: spec.image: .*expected string/],
      ['-f website.ts parent.yaml', /hold no parent/],
      ['-f typo.ts blog.yaml', /typo.ts: .*childern/],
      ['-f blog.yaml', /there is no controller/],
    ])
      expect(await render(args)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  });
});

describe.concurrent('install controller', () => {
  const install = async (t, home, ...flags) => {
    t.write({ 'printed.yaml': ok(await t.trueup(['install controller --name op', ...flags])) });
    await t.kubectl('apply --server-side --force-conflicts -f printed.yaml');
    const { containers, volumes } = (await t.get('Deployment', 'op', home)).spec.template.spec;
    const { data } = (await t.get('ConfigMap', 'op', home)) ?? {};
    for (const { key, path } of volumes[1]?.configMap.items ?? []) t.write({ [`mounted/${path}`]: data[key] });
    return containers[0].args.slice(0, -1).map((arg) => arg.replace('/etc/trueup/controllers', 'mounted'));
  };

  test('with -n, an operator runs on a Role alone', async (context) => {
    const t = await fixture(context);
    t.write({
      'src/website.ts': `import '../lib/helper.ts';\n${EXAMPLE.replace('example.com', t.group)}`,
      'lib/helper.ts': 'export {};',
    });
    const args = await install(t, t.ns, '-f src/website.ts -n', t.ns);
    const running = await startService(context, t, args, await loginAs(t, 'op'));
    await running.ready();
    await t.kubectl('apply -f -', website(t, { image: 'registry.example/blog:1' }));
    await eventually(async () => (await t.get(`Website.${t.group}`, 'blog')).status?.ready);
    expect(running.output()).not.toMatch(/"level":"error"|forbidden/);
    const forbidden = ['list deployments -A', 'get secrets', 'create pods', `delete websites.${t.group}`, 'get crd'];
    expect(await Promise.all(forbidden.map(may(t, `${t.ns}:op`)))).toEqual(forbidden.map(() => false));
  });

  test("the cluster's controllers run on the roles that are printed for them", async (context) => {
    const sync = ({ parent }) => ({ children: [configMap('a', parent.spec)] });
    const op = await operator(context, {
      spec: { childResources: [rule('configmaps', 'RollingInPlace')] },
      hooks: { sync, finalize: () => ({ finalized: true }) },
    });
    const { t } = op;
    t.write({ 'controller.yaml': op.controller });
    const args = await install(
      t,
      t.ns,
      '-f controller.yaml --install-namespace',
      t.ns,
      '--target-label-selector',
      `test=${t.ns}`,
      ...op.hookHost,
    );
    const running = await startService(
      context,
      t,
      [...args, '--leader-election-namespace', t.ns],
      await loginAs(t, 'op'),
    );
    for (const colour of ['teal', 'red']) {
      await op.parent('p', { colour });
      await op.until('ConfigMap', 'a', ({ data }) => data.colour === colour);
    }
    await op.until('CompositeController', t.ns, (object) => conditionIn(object, 'Ready')?.status === 'True');
    await t.kubectl('delete', `widgets.${t.group}`, 'p');
    expect(running.output()).not.toMatch(/"level":"(warn|error)"/);
    const forbidden = ['get secrets', 'create compositecontrollers', `create widgets.${t.group}`];
    expect(await Promise.all(forbidden.map(may(t, `${t.ns}:op`)))).toEqual(forbidden.map(() => false));
  });
});
