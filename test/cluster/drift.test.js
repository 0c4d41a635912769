import { describe, expect, test } from 'vitest';
import { fixture, ok, paths } from '../support/fixture.js';
import { annotated, autoscaler, configMap, crd, deployment, secret, service, widget } from '../support/objects.js';

const SOURCE = [
  deployment(
    'web',
    {
      replicas: 0,
      container: { args: ['--fast'], env: [{ name: 'MODE', value: 'a' }], livenessProbe: { httpGet: { port: 80 } } },
      pod: { volumes: [{ name: 'v', emptyDir: {} }] },
    },
    { labels: { team: 'shop' } },
  ),
  configMap('settings', { a: '1', b: '2' }),
  secret('login', { token: 'one' }),
  service('web'),
];
const CONTAINER = '/spec/template/spec/containers/0';
const jsonPatch =
  (target, ...operations) =>
  (t) =>
    t.kubectl(`patch ${target} --type=json -p`, JSON.stringify(operations));
const declaredState = async (t, { kind, metadata: { name } }) => {
  const { metadata, spec, data } = await t.get(kind, name);
  return [metadata.labels, spec, data];
};

describe.concurrent('drift is seen by status, found by the fast path and repaired', () => {
  test.for([
    ['set image', 'Deployment/web', (t) => t.kubectl('set image deployment/web main=registry.example/app:9')],
    ['scale', 'Deployment/web', (t) => t.kubectl('scale deployment/web --replicas=1')],
    ['a removed key', 'ConfigMap/settings', jsonPatch('configmap settings', { op: 'remove', path: '/data/b' })],
    ['an edited Secret', 'Secret/login', (t) => t.kubectl('patch secret login -p', '{"stringData":{"token":"two"}}')],
    [
      'an appended list item',
      'Deployment/web',
      jsonPatch('deployment web', { op: 'add', path: `${CONTAINER}/args/-`, value: '--slow' }),
    ],
    ['replace', 'ConfigMap/settings', (t) => t.kubectl('replace -f -', configMap('settings', { a: '9' }))],
    ['deletion', 'ConfigMap/settings', (t) => t.kubectl('delete configmap settings')],
    ['a removed label', 'Deployment/web', (t) => t.kubectl('label deployment web team-')],
    [
      "the app's label removed",
      'ConfigMap/settings',
      (t) => t.kubectl('label configmap settings applyset.kubernetes.io/part-of-'),
    ],
    [
      'wiped managedFields',
      'ConfigMap/settings',
      (t) =>
        t.kubectl('patch configmap settings --type=merge -p', '{"metadata":{"managedFields":[{}]},"data":{"a":"9"}}'),
    ],
    [
      'an apply under our own name',
      'ConfigMap/settings',
      (t) => t.kubectl('apply --server-side --field-manager=trueup -f -', configMap('settings', { a: '9', b: '2' })),
    ],
    [
      'an edit that was undone',
      'Deployment/web',
      (t) => t.kubectl('scale deployment/web --replicas=1').then(() => t.kubectl('scale deployment/web --replicas=0')),
    ],
    [
      "a list item's key",
      'Service/web',
      jsonPatch('service web', { op: 'replace', path: '/spec/ports/0/port', value: 81 }),
    ],
    [
      'another kind of probe',
      'Deployment/web',
      jsonPatch('deployment web', {
        op: 'replace',
        path: `${CONTAINER}/livenessProbe`,
        value: { tcpSocket: { port: 80 } },
      }),
    ],
    [
      'another kind of volume',
      'Deployment/web',
      jsonPatch('deployment web', {
        op: 'replace',
        path: '/spec/template/spec/volumes/0',
        value: { name: 'v', configMap: { name: 'settings' } },
      }),
    ],
  ])('%s', async ([, name, tamper], context) => {
    const t = await fixture(context);
    const edited = SOURCE.find(({ kind, metadata }) => `${kind}/${metadata.name}` === name);
    const source = [edited, configMap('bystander')];
    ok(await t.apply(source));
    const wanted = await declaredState(t, edited);
    await tamper(t);
    const status = await t.status('-o json');
    expect([
      status.code,
      JSON.parse(status.stdout).objects.flatMap(({ drift, object }) => (drift ? `${object.kind}/${object.name}` : [])),
    ]).toEqual([1, [name]]);
    const verified = await t.plan(source, '--verify');
    const { actions, details } = await t.converge(source);
    expect([actions, details[name].fields]).toEqual([[expect.stringContaining(name)], verified.details[name].fields]);
    expect(await declaredState(t, edited)).toEqual(wanted);
  });
});

describe.concurrent('what is not ours is left alone', () => {
  test('a foreign label and an injected sidecar are not drift, and survive an update', async (context) => {
    const t = await fixture(context);
    ok(await t.apply([deployment('web')]));
    await t.kubectl('label deployment web foreign=yes');
    await t.kubectl(
      'patch deployment web --field-manager=injector -p',
      '{"spec":{"template":{"spec":{"containers":[{"name":"sidecar","image":"proxy"}]}}}}',
    );
    t.relay.reset();
    ok(await t.diff([deployment('web')]));
    expect(t.relay.requests.filter(({ path }) => path.includes('dryRun'))).toEqual([]);
    await t.converge([deployment('web', { container: { image: 'registry.example/app:2' } })]);
    const { metadata, spec } = await t.get('Deployment', 'web');
    expect([metadata.labels.foreign, spec.template.spec.containers.length]).toEqual(['yes', 2]);
  });

  test.for([
    'spec.template.spec.containers[name=main].image, spec.replicas',
    '/spec/template/spec/containers/0/image\n/spec/replicas',
    '.spec.template.spec.containers[*].image,.spec.replicas',
  ])('ignore: %j', async (ignore, context) => {
    const t = await fixture(context);
    const version = (n) => [
      deployment(
        'web',
        { replicas: n, minReadySeconds: n, container: { image: `registry.example/app:${n}` } },
        annotated({ ignore }),
      ),
    ];
    await t.converge(version(1));
    await t.kubectl('set image deployment/web main=registry.example/app:bumped');
    for (const flags of [[], ['--verify']]) ok(await t.diff(version(1), ...flags));
    expect((await t.status()).stdout).toContain('no drift');
    expect(paths((await t.converge(version(2))).details['Deployment/web'])).toEqual(['change spec.minReadySeconds']);
    const { spec } = await t.get('Deployment', 'web');
    expect([spec.replicas, spec.template.spec.containers[0].image]).toEqual([1, 'registry.example/app:bumped']);
  });

  test('ignore reaches into a list that is owned whole', async (context) => {
    const t = await fixture(context);
    const version = (host) => [
      crd(t.group),
      widget(t.group, 'w', { routes: [{ host, weight: 1 }] }, annotated({ ignore: 'spec.routes[0].weight' })),
    ];
    await t.converge(version('a'));
    await jsonPatch(`widgets.${t.group} w`, { op: 'replace', path: '/spec/routes/0/weight', value: 50 })(t);
    await t.converge(version('b'));
    expect((await t.get(`Widget.${t.group}`, 'w')).spec.routes).toEqual([{ host: 'b', weight: 50 }]);
  });

  test("replicas are left to somebody else's autoscaler, and taken back when it goes", async (context) => {
    const t = await fixture(context);
    const version = (minReadySeconds) => [deployment('web', { replicas: 2, minReadySeconds })];
    await t.converge(version(1));
    await t.kubectl('apply -f -', autoscaler('web'));
    await t.kubectl('scale deployment/web --replicas=4');
    await t.converge(version(2));
    expect((await t.get('Deployment', 'web')).spec.replicas).toBe(4);
    await t.kubectl('delete hpa web');
    expect(paths((await t.converge(version(2))).details['Deployment/web'])).toEqual(['change spec.replicas']);
  });

  test('an autoscaler that the same run prunes does not count', async (context) => {
    const t = await fixture(context);
    await t.converge([deployment('web', { replicas: 2 }), autoscaler('web')]);
    await t.kubectl('scale deployment/web --replicas=4');
    expect((await t.converge([deployment('web', { replicas: 2 })])).actions).toEqual([
      'update Deployment/web',
      'delete HorizontalPodAutoscaler/web',
    ]);
  });
});

test('--revert-edits removes what kubectl added, but not a restart, a safeguard or what a controller added', async (context) => {
  const t = await fixture(context);
  const source = [deployment('web'), configMap('settings')];
  ok(await t.apply(source));
  await t.kubectl('set env deployment/web DEBUG=1');
  await t.kubectl('rollout restart deployment/web');
  await t.kubectl('annotate configmap settings note=x trueup.dev/keep=true');
  await t.kubectl('patch configmap settings --field-manager=operator -p', '{"data":{"generated":"x"}}');
  ok(await t.diff(source));

  const { details } = await t.converge(source, '--revert-edits');
  expect([paths(details['Deployment/web']), paths(details['ConfigMap/settings'])]).toEqual([
    ['remove spec.template.spec.containers[name=main].env'],
    ['remove metadata.annotations.note'],
  ]);
  const [{ spec }, settings] = [await t.get('Deployment', 'web'), await t.get('ConfigMap', 'settings')];
  expect([spec.template.spec.containers[0].env, Object.keys(spec.template.metadata.annotations)]).toEqual([
    undefined,
    ['kubectl.kubernetes.io/restartedAt'],
  ]);
  expect([
    settings.metadata.annotations.note,
    settings.metadata.annotations['trueup.dev/keep'],
    settings.data.generated,
  ]).toEqual([undefined, 'true', 'x']);
});
