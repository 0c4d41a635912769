import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { managerFinder } from '../../src/engine/resource/field-changes.ts';
import { diffValues } from '../../src/objects/diff.ts';
import { extractFields, fieldsOf, removeFields, toFieldsV1 } from '../../src/objects/fields.ts';
import { mergeDeclared, undeclaredFields } from '../../src/objects/merging/server-side.ts';
import { EVERY_ITEM, formatPath, indexedSelector, parsePath, select, splitPaths } from '../../src/objects/data/path.ts';
import { sameQuantity } from '../../src/objects/data/quantity.ts';
import { readinessOf } from '../../src/objects/readiness/readiness.ts';
import { scrubberFor } from '../../src/objects/redact.ts';
import { equal } from '../../src/objects/data/values.ts';
import { jsonValue } from '../support/arbitraries.js';

describe('paths', () => {
  test.for([
    ['spec.replicas', ['spec', 'replicas']],
    ['.a[0][*].b', ['a', 0, EVERY_ITEM, 'b']],
    ['metadata.annotations["a.b/c"]', ['metadata', 'annotations', 'a.b/c']],
    ['metadata.annotations.a\\.b/c', ['metadata', 'annotations', 'a.b/c']],
    ['data[app.conf]', ['data', 'app.conf']],
    ['ports[port=80,protocol="TCP"].name', ['ports', { port: '80', protocol: 'TCP' }, 'name']],
    ['/metadata/labels/a~1b~0/*', ['metadata', 'labels', 'a/b~', EVERY_ITEM]],
    ['a..b', undefined],
    ['a[', undefined],
  ])('%s', ([text, path]) => expect(parsePath(text)).toEqual(path));

  test('select the same items with an index as without', () => {
    const value = fc.constantFrom(80, '80', 80n, true, 'true', 'TCP', '', null, undefined, {}, [], [80]);
    const item = fc.record({ port: value, protocol: value }, { requiredKeys: [] });
    const list = fc.array(fc.oneof(item, value), { minLength: 20, maxLength: 40 });
    const holds = (items, step) => void expect(indexedSelector()(items, step)).toEqual(select(items, step));
    fc.assert(fc.property(list, item, holds), { seed: 1, numRuns: 500 });
  });

  test('read back as they are printed', () => {
    const step = fc.oneof(fc.string(), fc.nat(), fc.record({ name: fc.string() }, { noNullPrototype: true }));
    fc.assert(
      fc.property(
        fc.tuple(fc.string(), step, step),
        (path) => void expect(splitPaths(formatPath(path)).map(parsePath)).toEqual([path]),
      ),
      { seed: 1 },
    );
  });
});

describe('diff', () => {
  const named = (...names) => names.map((name) => ({ name }));
  test.for([
    [['a', 'b', 'c'], ['a', 'x', 'b', 'c'], ['[1]']],
    [named('a', 'b'), named('c', 'a', 'b'), ['[name=c]']],
    [named('a', 'b'), named('b', 'a'), ['']],
    [{}, { a: { b: 1, c: 2 }, d: {} }, ['a.b', 'a.c', 'd']],
    [{ a: 1e18 }, { a: 10n ** 18n }, []],
    [{ a: null }, {}, ['a']],
  ])('%#', ([before, after, paths]) =>
    expect(diffValues(before, after, []).map(({ path }) => formatPath(path))).toEqual(paths),
  );

  test('is empty exactly when the values are equal', () => {
    fc.assert(
      fc.property(
        jsonValue,
        jsonValue,
        (a, b) =>
          diffValues(a, structuredClone(a), []).length === 0 && (diffValues(a, b, []).length === 0) === equal(a, b),
      ),
      { seed: 1, numRuns: 500 },
    );
  });
});

describe('field sets', () => {
  const tcp = 'k:{"port":53,"protocol":"TCP"}';
  const fieldsV1 = { 'f:spec': { 'f:selector': {}, 'f:ports': { [tcp]: { '.': {}, 'f:port': {}, 'f:name': {} } } } };
  const ports = [
    { port: 53, protocol: 'UDP' },
    { port: 53, protocol: 'TCP', name: 'dns' },
  ];
  const live = {
    metadata: { managedFields: [{ fieldsV1 }] },
    spec: { selector: { a: '1', b: '2' }, type: 'ClusterIP', ports },
  };

  test('convert both ways', () => expect(toFieldsV1(fieldsOf({ fieldsV1 }))).toEqual(fieldsV1));
  test('extract and remove by key', () => {
    expect(extractFields(live, fieldsV1)).toEqual({
      spec: { selector: { a: '1', b: '2' }, ports: [{ port: 53, name: 'dns' }] },
    });
    expect(removeFields(live, fieldsOf({ fieldsV1 })).spec).toEqual({ type: 'ClusterIP', ports: [ports[0]] });
  });
  test('guide a merge', () => {
    const declared = { metadata: {}, spec: { selector: { a: '1' }, ports: [{ port: 53, targetPort: 1 }] } };
    expect(mergeDeclared(live, declared).spec).toEqual({
      selector: { a: '1' },
      type: 'ClusterIP',
      ports: [{ ...ports[1], targetPort: 1 }, ports[0]],
    });
    expect(undeclaredFields(live, declared).map((field) => field.split('\0').at(-1))).toEqual([
      'f:managedFields',
      'f:type',
      'f:protocol',
      'f:name',
    ]);
  });
});

test.for([
  ['2000m', 2, true],
  ['2048Mi', '2Gi', true],
  ['0.1', '100m', true],
  ['1k', '1Ki', false],
  ['a', 'a', false],
])('quantities %s and %s', ([a, b, same]) => {
  expect(sameQuantity(a, b)).toBe(same);
});

test("finding each item's managers reads a long list a few times, not once for each item", () => {
  let reads = 0;
  const names = Array.from({ length: 500 }, (_, index) => `V${index}`);
  const env = names.map((name) => Object.defineProperty({ value: 'a' }, 'name', { get: () => (reads++, name) }));
  const owned = Object.fromEntries(names.map((name) => [`k:{"name":"${name}"}`, { 'f:value': {} }]));
  const managersAt = managerFinder({
    env,
    metadata: { managedFields: [{ manager: 'm', fieldsV1: { 'f:env': owned } }] },
  });
  expect(names.flatMap((name) => managersAt(['env', { name }, 'value']))).toEqual(names.map(() => 'm'));
  expect(reads).toBeLessThan(10 * names.length);
});

test('a short Secret value is hidden only where it stands alone', () => {
  const scrub = scrubberFor([{ apiVersion: 'v1', kind: 'Secret', data: { pin: btoa('1'), empty: '' } }]);
  expect(scrub('v1 refused "1" at 127.0.0.1')).toBe('v1 refused "(hidden)" at 127.0.0.1');
});

describe('readiness', () => {
  const condition = (type, status, more) => ({ type, status, ...more });
  const rolledOut = { observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2 };
  const available = {
    ...rolledOut,
    conditions: [
      condition('Available', 'True'),
      condition('Progressing', 'True', { reason: 'NewReplicaSetAvailable' }),
    ],
  };
  const daemons = {
    observedGeneration: 2,
    desiredNumberScheduled: 2,
    currentNumberScheduled: 2,
    numberReady: 2,
    numberAvailable: 2,
  };
  test.for([
    ['apps/v1 Deployment', available, 'ready'],
    ['apps/v1 Deployment', {}, 'progressing'],
    ['apps/v1 Deployment', { ...available, observedGeneration: 1 }, 'progressing'],
    ['apps/v1 Deployment', { ...available, replicas: 3 }, 'progressing'],
    [
      'apps/v1 Deployment',
      { ...rolledOut, conditions: [condition('Progressing', 'False', { reason: 'ProgressDeadlineExceeded' })] },
      'failed',
    ],
    ['apps/v1 StatefulSet', { ...rolledOut, updatedReplicas: 1 }, 'progressing'],
    [
      'apps/v1 StatefulSet',
      { ...rolledOut, updatedReplicas: 1 },
      'ready',
      { updateStrategy: { rollingUpdate: { partition: 1 } } },
    ],
    ['apps/v1 StatefulSet', { ...rolledOut, updatedReplicas: 0 }, 'ready', { updateStrategy: { type: 'OnDelete' } }],
    ['apps/v1 DaemonSet', { ...daemons, updatedNumberScheduled: 1 }, 'progressing'],
    ['apps/v1 DaemonSet', { ...daemons, updatedNumberScheduled: 2 }, 'ready'],
    ['apps/v1 ReplicaSet', { ...rolledOut, conditions: [condition('ReplicaFailure', 'True')] }, 'progressing'],
    ['v1 Pod', { phase: 'Running' }, 'progressing'],
    ['v1 Pod', { phase: 'Failed' }, 'failed'],
    ['batch/v1 Job', { active: 1, startTime: 'now' }, 'progressing'],
    ['batch/v1 Job', { conditions: [condition('Complete', 'True')] }, 'ready'],
    ['v1 PersistentVolumeClaim', { phase: 'Pending' }, 'progressing'],
    ['v1 Service', {}, 'progressing', { type: 'LoadBalancer' }],
    ['v1 Service', { loadBalancer: { ingress: [{ hostname: 'a' }] } }, 'ready', { type: 'LoadBalancer' }],
    [
      'apiextensions.k8s.io/v1 CustomResourceDefinition',
      { conditions: [condition('NamesAccepted', 'False')] },
      'failed',
    ],
    ['apiregistration.k8s.io/v1 APIService', {}, 'progressing'],
    ['example.com/v1 Widget', undefined, 'ready'],
    ['example.com/v1 Widget', { conditions: [condition('Ready', 'True', { observedGeneration: 1 })] }, 'progressing'],
    [
      'example.com/v1 Widget',
      { conditions: [condition('Ready', 'True'), condition('Reconciling', 'True')] },
      'progressing',
    ],
    ['example.com/v1 Widget', { conditions: [condition('Available', 'False')] }, 'progressing'],
  ])('%s %#', ([type, status, state, spec]) => {
    const [apiVersion, kind] = type.split(' ');
    expect(
      readinessOf({ apiVersion, kind, metadata: { generation: 2 }, spec: { replicas: 2, ...spec }, status }).state,
    ).toBe(state);
  });
});
