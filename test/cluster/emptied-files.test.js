// A file that held members, and holds no object.

import { cpSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { fixture, ok } from '../support/fixture.js';
import { configMap } from '../support/objects.js';
import { startService } from '../support/service.js';

const LFS_POINTER = `version https://git-lfs.github.com/spec/v1\noid sha256:${'0'.repeat(64)}\nsize 1\n`;
const FILES = { 'app/a.yaml': configMap('a'), 'app/more/b.yaml': configMap('b'), 'app/values.yaml': 'colour: teal\n' };

describe.concurrent('a file that has lost its objects', () => {
  test('is refused from any checkout and folder, by apply and by a new sync, until they move or it goes', async (context) => {
    const t = await fixture(context);
    t.write(FILES);
    await t.converge('app');
    cpSync(join(t.folder, 'app'), join(t.folder, 'other/checkout'), { recursive: true });
    const elsewhere = () => t.trueup(`apply -a app -n ${t.ns} -f ..`, { cwd: join(t.folder, 'other/checkout/more') });
    t.relay.reset();
    ok(await elsewhere());
    for (const spoilt of ['404: Not Found', LFS_POINTER, '\n', '', '# Generated.\n', 'colour: teal\n']) {
      t.write({ 'other/checkout/more/b.yaml': spoilt });
      const { code, stderr } = await elsewhere();
      expect([code, stderr], spoilt).toEqual([2, expect.stringContaining('b.yaml')]);
    }
    expect(t.relay.writes()).toEqual([]);

    t.write({ 'app/more/b.yaml': '\n' });
    expect(await t.refused('app', '--no-prune')).toContain(
      `holds no object, but earlier declared 1 object of the app: ConfigMap ${t.ns}/b`,
    );
    const sync = await startService(context, t, [`sync -a app -n ${t.ns} -f app`]);
    await sync.logged('source refused', { problems: /b\.yaml/ });
    await sync.stop();

    t.write({ 'app/c.yaml': configMap('b') });
    expect((await t.converge('app')).actions).toEqual([]);
    t.write({ 'app/c.yaml': '' });
    expect(await t.refused('app')).toContain('c.yaml: holds no object');
    rmSync(join(t.folder, 'app/c.yaml'));
    expect((await t.converge('app')).actions).toEqual(['delete ConfigMap/b']);
  });

  test('is refused under the name of a new version, and so are values that are only an error', async (context) => {
    const t = await fixture(context);
    const module = `export default ({ params }) => params.extra ? ${JSON.stringify(configMap('extra'))} : [];`;
    t.write({
      ...FILES,
      'app/op-v1.2.yaml': configMap('op'),
      'app/db-1.9/db.yaml': configMap('db'),
      'app/blank.yaml': '',
    });
    t.write({ 'extra.mjs': module, 'one.yaml': 'extra: true\n', 'two.yaml': '' });
    const flags = (values) => ['-f extra.mjs --values', values];
    ok(await t.apply('app', ...flags('one.yaml')));
    expect(await t.refused('app', ...flags('two.yaml'))).toContain('two.yaml: is empty, and seems to take the place');
    for (const error of [
      '{"message":"Missing Authentication Token"}',
      'curl: (22) The requested URL returned error 404',
    ]) {
      t.write({ 'one.yaml': error });
      expect(await t.refused('app', ...flags('one.yaml'))).toContain('looks like an error message');
    }
    t.write({ 'one.yaml': 'image:\n  tag:\u00a01.2\n' });
    expect(await t.refused('app', ...flags('one.yaml'))).toContain('one.yaml:2: has a no-break space');

    t.write({ 'one.yaml': 'extra: true\n', 'app/op-v1.10.yaml': '' });
    rmSync(join(t.folder, 'app/op-v1.2.yaml'));
    expect(await t.refused('app', ...flags('one.yaml'))).toContain('seems to take the place of op-v1.2.yaml');
    rmSync(join(t.folder, 'app/op-v1.10.yaml'));
    rmSync(join(t.folder, 'app/db-1.9'), { recursive: true });
    mkdirSync(join(t.folder, 'app/db-2.0'));
    expect(await t.refused('app', ...flags('one.yaml'))).toContain('db-2.0/: is empty');
    rmSync(join(t.folder, 'app/db-2.0'), { recursive: true });
    expect((await t.plan('app', ...flags('one.yaml'))).actions).toEqual(['delete ConfigMap/db', 'delete ConfigMap/op']);
  });

  test('is refused without an inventory too, though a values file is not', async (context) => {
    const t = await fixture(context);
    t.write(FILES);
    ok(await t.apply('app'));
    await t.kubectl('patch secret trueup.app --type=merge -p', '{"data":{"inventory":null}}');
    t.write({ 'app/more/b.yaml': '# Generated.\n' });
    expect(await t.refused('app')).toContain('may have held what would be pruned');
    rmSync(join(t.folder, 'app/more/b.yaml'));
    expect((await t.plan('app')).actions).toEqual(['delete ConfigMap/b']);
  });
});
