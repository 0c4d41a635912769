import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { parseHookResponse, parseCustomizeResponse } from '../../src/compose/hooks/response.ts';
import { endpointOf } from '../../src/compose/hooks/endpoint.ts';
import { repeatedField } from '../../src/compose/hooks/webhook.ts';
import { overlay } from '../../src/compose/reconcile/revisions.ts';
import { encodeLastApplied, withoutServerFields } from '../../src/engine/resource/children/last-applied.ts';
import { crdFor } from '../../src/objects/crd.ts';
import { goJson } from '../../src/objects/data/go-json.ts';
import { matches, selectorError } from '../../src/objects/selectors.ts';
import { mergeThreeWay } from '../../src/objects/merging/three-way.ts';
import { configMap } from '../support/objects.js';

const merge = (live, last, desired) => mergeThreeWay(live, last, desired, { isTyped: true });
const named = (names) => [...names].map((name) => ({ name }));

describe('the three-way merge', () => {
  const [tcp, udp] = [
    { port: 53, protocol: 'TCP' },
    { port: 53, protocol: 'UDP' },
  ];
  test.each([
    [
      'drops what is no longer declared, and keeps the rest',
      { a: 1, b: 1, c: 1 },
      { a: 1, b: 1 },
      { a: 2 },
      { a: 2, c: 1 },
    ],
    ['takes null for an empty map', { m: { a: 1, b: 1 } }, { m: { a: 1 } }, { m: null }, { m: { b: 1 } }],
    ['clears a value for a new null', { a: 1 }, { a: 1 }, { a: null }, {}],
    ['leaves a default under an old null', { a: 1 }, { a: null, b: null }, { a: null, b: null }, { a: 1 }],
    ['repairs an empty text', { data: { a: 'x' } }, { data: { a: '' } }, { data: { a: '' } }, { data: { a: '' } }],
    [
      'keeps the spelling of an amount',
      { limits: { cpu: '500m' } },
      {},
      { limits: { cpu: 0.5 } },
      { limits: { cpu: '500m' } },
    ],
    ['replaces a list with no key', [1, 2], [1], [3], [3]],
    ["keeps others' items in their places", named('xayb'), named('ab'), named('bac'), named('xbyac')],
    [
      'takes back a port whose number was changed',
      { a: [{ name: 'http', port: 82 }] },
      { a: [{ name: 'http', port: 80 }] },
      { a: [{ name: 'http', port: 80 }] },
      { a: [{ name: 'http', port: 80 }] },
    ],
    ['leaves an order that the hook has not changed', named('ba'), named('ab'), named('ab'), named('ba')],
    [
      'tells ports apart by protocol',
      [{ ...tcp, nodePort: 1 }, udp],
      [],
      [{ port: 53 }, udp],
      [{ ...tcp, nodePort: 1 }, udp],
    ],
    ['replaces a list whose keys repeat', named('ab'), [], named('aa'), named('aa')],
    ['does not take a wrong type for nothing', { a: { b: 1 } }, { a: { b: 1 } }, { a: 'text' }, { a: 'text' }],
    ['takes __proto__ for a key', {}, {}, JSON.parse('{"__proto__":1}'), JSON.parse('{"__proto__":1}')],
  ])('%s', (_, live, last, desired, expected) => expect(merge(live, last, desired)).toEqual(expected));

  test('settles in one step', () => {
    const { map } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(1, 2, 'a', ''),
        tie('map'),
        fc.array(tie('item'), { maxLength: 3 }),
      ),
      map: fc.dictionary(fc.constantFrom('a', 'b', 'c'), tie('value'), { maxKeys: 3, noNullPrototype: true }),
      item: fc.record({ name: fc.constantFrom(...'xyz'), v: fc.constantFrom(1, 2) }, { noNullPrototype: true }),
    }));
    fc.assert(
      fc.property(map, map, map, (live, last, desired) => {
        const once = merge(live, last, desired);
        expect(merge(once, desired, desired)).toEqual(once);
      }),
      { seed: 1, numRuns: 2000 },
    );
  });
});

test('JSON is written as Go writes it', () => {
  const value = { b: '<\u2028', 10: 1n << 62n, 9: [null, 0.5], '😀': 1, '\uffff': 2, gone: undefined };
  expect(goJson(value)).toBe('{"10":4611686018427387904,"9":[null,0.5],"b":"\\u003c\\u2028","\uffff":2,"😀":1}');
});

test('the record holds no echo of itself, and fits in an annotation', () => {
  const echoed = configMap(
    'a',
    { big: 'x'.repeat(300_000) },
    { uid: 'u', resourceVersion: '1', annotations: { 'metacontroller.k8s.io/last-applied-configuration': '{}' } },
  );
  expect(JSON.parse(encodeLastApplied(withoutServerFields(echoed)).text)).toEqual(
    configMap('a', { big: '' }, { annotations: {} }),
  );
});

test.each([
  [{}, true],
  [{ matchLabels: { a: '1' } }, true],
  [{ matchLabels: { constructor: '1' } }, false],
  [{ matchExpressions: [{ key: 'a', operator: 'In', values: ['2'] }] }, false],
  [{ matchExpressions: [{ key: 'b', operator: 'NotIn', values: ['2'] }] }, true],
  [{ matchExpressions: [{ key: 'b', operator: 'Exists' }] }, false],
  [{ matchExpressions: [{ key: 'a', operator: 'DoesNotExist' }] }, false],
])('the selector %j on a=1 is %s', (selector, expected) =>
  expect([selectorError(selector), matches(selector, { a: '1' })]).toEqual([undefined, expected]),
);

test.each([
  { a: '1' },
  { matchLabels: { a: 1 } },
  { matchExpressions: [{ key: 'a', operator: 'In' }] },
  { matchExpressions: [{ key: 'a', operator: 'in', values: ['1'] }] },
])('%j is no selector', (value) => expect(selectorError(value)).toBeDefined());

test('an unknown or repeated field is refused only in strict mode', () => {
  const answer = { children: null, extra: 1 };
  expect(parseHookResponse(answer, 'CompositeController', false).children).toEqual([]);
  expect(() => parseHookResponse(answer, 'CompositeController', true)).toThrow('has unknown fields');
  expect(['{"a":1,"b":{"a":"\\"a\\":"},"c":"a"}', '{"a":[],"\\u0061":2}'].map(repeatedField)).toEqual([undefined, 'a']);
});

test.each([
  [[], 'it must be a map, but is a list'],
  [{ status: 'fine' }, 'status must be a map, but is'],
  [{ finalized: 'yes' }, 'finalized must be true or false, but is'],
  [{ labels: { a: 1 } }, 'labels.a must be a string, but is'],
  [{ events: [{ type: 'Error', reason: 'a', message: 'b' }] }, 'events[0].type must be Normal or Warning'],
  [{ attachments: [{ apiVersion: 'v1', kind: 'Pod' }] }, 'attachments[0] has no metadata.name'],
])('the response %j is refused, with the field at fault', (response, message) =>
  expect(() => parseHookResponse(response, 'DecoratorController', false)).toThrow(message),
);

test('null and empty filters of a related rule count as absent', () => {
  const rule = { apiVersion: 'v1', resource: 'pods' };
  const relatedResources = [rule, { ...rule, names: [], namespace: '', labelSelector: null }];
  expect(parseCustomizeResponse({ relatedResources }, true)).toEqual([rule, rule]);
});

test.each([
  [{ names: ['a'], labelSelector: {} }, 'both names and a selector'],
  [{ namespace: 'a', namespaceSelector: {} }, 'both a namespace and a namespaceSelector'],
  [{ labelSelector: { app: 'a' } }, 'takes only matchLabels'],
])('the related rule %j is refused', (rule, message) =>
  expect(() =>
    parseCustomizeResponse({ relatedResources: [{ apiVersion: 'v1', resource: 'pods', ...rule }] }, false),
  ).toThrow(message),
);

test('an endpoint comes from a URL or a service, and takes its login from one place', () => {
  const login = { secretRef: { name: 'a', namespace: 'b' } };
  const service = { service: { name: 'hooks', namespace: 'shop' }, path: '/sync', timeout: '-1s' };
  const configs = [{ host: 'hooks.shop:80', basicAuth: login }];
  expect(endpointOf({ webhook: service }, configs)).toMatchObject({
    url: new URL('http://hooks.shop/sync'),
    timeout: 10_000,
    isStrict: false,
    basicAuth: login,
  });
  expect(endpointOf({ version: 'v2', webhook: { ...service, clientTLS: login } }, configs)).toMatchObject({
    isStrict: true,
    basicAuth: undefined,
  });
  const wrong = [
    { service: service.service },
    { url: 'file:///etc' },
    { ...service, authorization: { type: 'Basic' } },
    { ...service, authorization: login, basicAuth: login },
    { ...service, caBundle: {} },
  ];
  expect(wrong.map((webhook) => typeof endpointOf({ webhook }, []))).toEqual(wrong.map(() => 'string'));
});

test('an old revision puts back its paths, and takes away those that it lacked', () => {
  const parent = { spec: { replicas: 2, image: 'new', extra: 1 } };
  expect(overlay(parent, { spec: { image: 'old' } }, ['spec.image', 'spec.extra', 'spec.none.deep'])).toEqual({
    spec: { replicas: 2, image: 'old' },
  });
  expect(parent.spec.image).toBe('new');
});

const OPEN = { 'x-kubernetes-preserve-unknown-fields': true };
test.each([
  [z.union([z.int(), z.string()]), { 'x-kubernetes-int-or-string': true }],
  [z.union([z.literal('a'), z.literal('b')]), { type: 'string', enum: ['a', 'b'] }],
  [z.union([z.object({ a: z.string() }), z.object({ b: z.string() })]), { type: 'object', ...OPEN }],
  [z.strictObject({}), { type: 'object' }],
  [z.looseObject({}), { type: 'object', ...OPEN }],
  [z.record(z.string(), z.string()), { type: 'object', additionalProperties: { type: 'string' } }],
  [z.array(z.custom()), { type: 'array', items: OPEN }],
  [z.string().regex(/^(?!a)/), { type: 'string' }],
  [z.number().positive().nullable(), { type: 'number', minimum: 0, exclusiveMinimum: true, nullable: true }],
])('a schema becomes structural: %#', (spec, expected) => {
  const [{ schema }] = crdFor(
    { group: 'a.b', version: 'v1', kind: 'A', plural: 'as', namespaced: true },
    { fields: { spec } },
  ).spec.versions;
  expect(schema.openAPIV3Schema.properties.spec).toEqual(expected);
});
