// The manual's examples: applying, sources and projects.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../../scripts/support/tools.js';
import { chartFiles, inFolder } from '../../support/charts.js';
import { configMap } from '../../support/objects.js';
import { pictureOf } from '../../support/picture.js';

export function testApplyPages(r) {
  test('the README, applying, and the reference', async (context) => {
    for (const page of ['README.md', 'docs/reference/applying.md', 'docs/reference/command-line.md'])
      await r.followPage(context, page);
    expect(r.examples('README.md', 'ts')).toEqual([readFileSync(join(ROOT, 'examples/operator/website.ts'), 'utf8')]);
  });

  test("the README's picture is of real output", async () => {
    await r.must('trueup apply -a shop -n shop -f manifests/ && kubectl -n shop scale deployment shop --replicas 3');
    const source = readFileSync(join(r.folder, 'manifests/shop.yaml'), 'utf8');
    r.write({ 'next/shop.yaml': source.replace('shop:1.4', 'shop:1.5').replace('only-an-example', 'rotated') });
    const line = 'trueup diff -a shop -n shop -f next/';
    const { all } = await r.shell(line, { env: { FORCE_COLOR: '1' } });
    await expect(pictureOf(`$ ${line}\n${all.replace(/(?<=127\.0\.0\.1:)\d+/, '6443')}`)).toMatchFileSnapshot(
      join(ROOT, 'docs/images/plan.svg'),
    );
  });

  test('charts, hooks, and moving from Helm', async (context) => {
    r.write(inFolder('postgresql', chartFiles('postgresql', '1.0.0')));
    await r.must('helm install db ./postgresql -n shop --set size=1');
    if ((await r.must('helm version --short')).includes('v3.')) r.standIns.set(' --force-conflicts', '');
    await r.followPage(context, 'docs/how-to/migrate-from-kubectl-or-helm.md');
    await r.must('helm uninstall db -n shop');
    await r.followPage(context, 'docs/reference/charts.md');
    const spec = { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'c', image: 'migrate' }] } } };
    r.write({
      'postgresql/templates/hook.yaml': `${r.example('docs/reference/hooks.md', 'yaml')}spec: ${JSON.stringify(spec)}`,
    });
    expect(await r.must('trueup apply -a db -n shop -f postgresql --dry-run')).toContain(
      'Job shop/migrate: pre-upgrade',
    );
    await r.must('trueup delete -a db -n shop');
  });

  test('projects and review', async (context) => {
    r.write({
      'trueup.yaml': r.real(r.examples('docs/reference/projects.md', 'yaml').join('')),
      'db/db.yaml': configMap('db'),
    });
    await r.must('trueup apply -e prod --set tag=1.2');
    await r.followPage(context, 'docs/how-to/review-in-ci.md');
  });

  test('parameters', async () => {
    const head =
      'apiVersion: trueup.dev/v1\nkind: Project\nname: shop\ncomponents: { a: { path: a.yaml, substitute: true } }\n';
    r.write({
      'vars/trueup.yaml': head + r.examples('docs/reference/parameters.md', 'yaml').join(''),
      'vars/a.yaml': configMap('a', { host: 'www.${domain}' }),
    });
    await r.must(`kubectl -n kube-system create configmap cluster-vars --from-literal=domain=shop.example &&
      kubectl -n kube-public create secret generic db --from-literal=password=pw`);
    expect(await r.must('trueup render --project vars -n kube-public')).toContain('www.shop.example');
  });
}
