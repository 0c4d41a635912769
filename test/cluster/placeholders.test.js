// What others fill in is not drift, where the declared value only holds its place.

import { describe, expect, test } from 'vitest';
import { decoded, fixture, ok, paths } from '../support/fixture.js';
import { claim, configMap, secret, service } from '../support/objects.js';

const fill = (t, what, patch) => t.kubectl(`patch ${what} --field-manager=filler -p`, JSON.stringify(patch));

/** Nothing is planned, with or without --verify, and nothing has drifted. */
async function expectAtRest(t, source) {
  for (const flags of [[], ['--verify']]) expect((await t.plan(source, ...flags)).actions).toEqual([]);
  expect(JSON.parse((await t.status('-o json')).stdout).drifted).toBe(false);
}

describe.concurrent('a placeholder', () => {
  test("leaves a claim's volume, class and size to the cluster", async (context) => {
    const t = await fixture(context);
    const data = (spec, storage = '1Gi') => [
      { ...claim('data'), spec: { ...claim('data').spec, resources: { requests: { storage } }, ...spec } },
    ];
    const first = data({ storageClassName: 'standard', volumeName: '' });
    ok(await t.apply(first, '--wait'));
    const bound = await t.get('PersistentVolumeClaim', 'data');
    await expectAtRest(t, first);
    expect((await t.converge(data())).details['PersistentVolumeClaim/data'].fields).toEqual([]);
    await fill(t, 'pvc data', { spec: { resources: { requests: { storage: '3Gi' } } } });
    await expectAtRest(t, data());
    await t.converge(data({}, '5Gi'));
    const { metadata, spec } = await t.get('PersistentVolumeClaim', 'data');
    expect([metadata.uid, spec]).toEqual([
      bound.metadata.uid,
      { ...bound.spec, resources: { requests: { storage: '5Gi' } } },
    ]);
    // These two are the user's own changes.
    expect(await t.refused(data({}, '2Gi'))).toContain('needs replacing');
    expect(await t.refused(data({ storageClassName: 'other' }, '5Gi'))).toContain('spec.storageClassName');
  });

  test('leaves a certificate that a controller has filled in, but not a setting', async (context) => {
    const t = await fixture(context);
    const source = (key, labels) => [
      { ...secret('cert', { 'tls.crt': '', 'tls.key': key }, { labels }), type: 'kubernetes.io/tls' },
      configMap('settings', { proxy: '' }),
    ];
    await t.converge(source('mine'));
    await fill(t, 'secret cert', { stringData: { 'tls.crt': 'issued' } });
    await expectAtRest(t, source('mine'));
    await fill(t, 'configmap settings', { data: { proxy: 'set' } });
    await t.converge(source('', { version: '2' }));
    expect([decoded(await t.get('Secret', 'cert')), (await t.get('ConfigMap', 'settings')).data]).toEqual([
      { 'tls.crt': 'issued', 'tls.key': '' },
      { proxy: '' },
    ]);
  });

  test("leaves a webhook's empty selector; for other additions, the plan names the rule that would", async (context) => {
    const t = await fixture(context);
    const webhook = {
      name: 'h.example.com',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: { service: { namespace: t.ns, name: 'hook' } },
      namespaceSelector: {},
    };
    const source = [
      {
        apiVersion: 'admissionregistration.k8s.io/v1',
        kind: 'ValidatingWebhookConfiguration',
        metadata: { name: t.ns },
        webhooks: [webhook],
      },
      service('s'),
      service('allocated', { type: 'NodePort', clusterIP: '', ports: [{ port: 80, nodePort: 0 }] }),
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 's' }, imagePullSecrets: [{ name: 'mine' }] },
    ];
    await t.converge(source);
    const namespaceSelector = { matchExpressions: [{ key: 'control-plane', operator: 'DoesNotExist' }] };
    await fill(t, `validatingwebhookconfiguration ${t.ns}`, { webhooks: [{ name: webhook.name, namespaceSelector }] });
    await expectAtRest(t, source);

    await fill(t, 'service s', { spec: { selector: { hash: 'abc' } } });
    await fill(t, 'serviceaccount s', { imagePullSecrets: [{ name: 'mine' }, { name: 'added' }] });
    const { details } = await t.plan(source);
    expect([details['Service/s'].notes, details['ServiceAccount/s'].notes, paths(details['Service/s'])]).toEqual([
      ['filler has added to spec.selector; the annotation trueup.dev/ignore: spec.selector would keep the addition'],
      [expect.stringContaining('trueup.dev/ignore: imagePullSecrets would')],
      ['remove spec.selector.hash'],
    ]);
    source[1].metadata.annotations = { 'trueup.dev/ignore': 'spec.selector' };
    source[0].metadata.labels = { version: '2' };
    await t.converge(source);
    expect((await t.get('Service', 's')).spec.selector.hash).toBe('abc');
    expect((await t.get('ValidatingWebhookConfiguration', t.ns)).webhooks[0].namespaceSelector).toEqual(
      namespaceSelector,
    );
    ok(await t.delete());
  });
});

test('an ignored path is warned of only if it is certainly misspelt', async (context) => {
  const t = await fixture(context);
  const ignoring = (paths) => ({ annotations: { 'trueup.dev/ignore': paths } });
  const paths = 'spec.ports[*].prot, spec.Selector.app, spec.clusterIPs, spec.selector.ap, spec.replicas, spec.ports';
  const { warnings } = await t.plan([
    service('s', { clusterIP: 'None' }, ignoring(paths)),
    configMap('c', { key1: 'a' }, ignoring('data.key2, spec.ports')),
  ]);
  expect(warnings.map(({ code, message, hint }) => `${code}: ${message}; ${hint}`).sort()).toEqual([
    'UnknownIgnorePath: ignores spec.Selector.app, but its kind has no such field; did you mean spec.selector.app?',
    'UnknownIgnorePath: ignores spec.ports[*].prot, but its kind has no such field; did you mean spec.ports[*].port?',
  ]);
});
