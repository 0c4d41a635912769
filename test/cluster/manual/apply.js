// The manual's examples: applying, sources and projects.

import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { ROOT } from '../../../scripts/support/tools.js';
import { projectSchema } from '../../../src/sources/project/schema.ts';
import { chartFiles, inFolder } from '../../support/charts.js';
import { configMap } from '../../support/objects.js';
import { pictureOf } from '../../support/picture.js';
import { blocksOf, expectShown } from '../../support/reader.js';

const COMMIT = 'git add . && git -c user.name=dev -c user.email=dev@example.com commit -qm';

export function testApplyPages(r) {
  test.for(['first-app', 'project'])('the tutorial %s', async (name, context) => {
    // One of the reader's control planes stands in for the tutorial's own.
    const KUBECONFIG = join(r.folder, `${name}.kubeconfig`);
    const config = JSON.parse(await r.must('kubectl config view --minify --flatten -o json'));
    config['current-context'] = config.contexts[0].name = 'sandbox';
    r.write({ [basename(KUBECONFIG)]: config });
    const options = { folder: name, env: { KUBECONFIG }, skip: /trueup sandbox/ };
    await r.followAndCompare(context, `docs/tutorials/${name}.md`, options);
  });

  test('applying, the README, and the reference', async (context) => {
    await r.must('kubectl create namespace shop');
    await r.followAndCompare(context, 'docs/reference/applying.md');
    for (const page of ['README.md', 'docs/reference/command-line.md']) await r.followPage(context, page);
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

  test('sources', async (context) => {
    await r.followAndCompare(context, 'docs/reference/sources.md');
    expect(await r.must('trueup render -f release.ts --set tag=1.5')).toMatch(/kubernetes: v1\.[^]*tag: "1.5"/);
  });

  test('charts, hooks, and migrating from kubectl and Helm', async (context) => {
    await r.must('kubectl create namespace reports && kubectl -n reports apply -f manifests/report.yaml');
    r.write(inFolder('postgresql', chartFiles('postgresql', '1.0.0')));
    await r.must('helm install db ./postgresql -n shop --set size=1');
    if ((await r.must('helm version --short')).includes('v3.')) r.standIns.set(' --force-conflicts', '');
    await r.followAndCompare(context, 'docs/how-to/migrate-from-kubectl-or-helm.md');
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

  test('projects, review and rollback', async (context) => {
    const project = r.real(r.examples('docs/reference/projects.md', 'yaml').join(''));
    r.write({
      'review/trueup.yaml': project.replace("tag: '1.3'", "tag: '1.2'"),
      'review/db/db.yaml': configMap('db'),
      'review/web.ts': readFileSync(join(ROOT, 'examples/typescript/web.ts')),
    });
    await r.must('trueup delete -a shop -n shop');
    await r.must(`cd review && git init -q && ${COMMIT} 'Add the shop' && trueup apply -e prod`);
    r.write({ 'review/trueup.yaml': project });
    await r.must(`cd review && ${COMMIT} 'Release 1.3'`);
    await r.followAndCompare(context, 'docs/how-to/review-in-ci.md', { folder: 'review' });
    const comment = readFileSync(join(r.folder, 'review/comment.md'), 'utf8');
    expectShown(blocksOf('docs/how-to/review-in-ci.md', 'diff')[0], comment);
    await r.followAndCompare(context, 'docs/how-to/roll-back.md', { folder: 'review' });
    await r.must('trueup delete -a shop -n shop');
  });

  test('a chart from a repository', () => {
    const { components } = load(r.example('docs/reference/repositories.md', 'yaml'));
    const project = { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'shop', components };
    expect(projectSchema.safeParse(project).error).toBeUndefined();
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
