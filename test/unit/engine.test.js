import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { findCycle } from '../../src/base/graph.ts';
import { applySetId } from '../../src/engine/model/app.ts';
import { executeGraph } from '../../src/engine/desired/execute-graph.ts';
import { buildGraph, reversed } from '../../src/engine/desired/order.ts';
import { explainRejection, saysImmutable } from '../../src/engine/model/rejections.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { configMap } from '../support/objects.js';

test("the ID is the ApplySet specification's", () => {
  expect(applySetId('my-set', 'test')).toBe('applyset-0eFHV8ySqp7XoShsGvyWFQD3s96yqwHmzc4e0HR1dsY-v1');
});

describe('order', () => {
  const KINDS = [
    'Namespace',
    'ConfigMap',
    'Deployment.apps',
    'Widget.example.com',
    'APIService.apiregistration.k8s.io',
  ];
  const node = fc.record({
    kind: fc.constantFrom(...KINDS),
    namespace: fc.constantFrom('', 'a', 'b'),
    needs: fc.array(fc.nat(), { maxLength: 2 }),
    waits: fc.boolean(),
  });
  const acyclic = fc.array(node, { maxLength: 20 }).map((nodes) =>
    nodes.map((item, index) => ({
      ...item,
      key: `${index}`,
      needs: index ? item.needs.map((n) => `${n % index}`) : [],
    })),
  );
  const visited = async (graph) => {
    const keys = [];
    await executeGraph(graph, async (key) => keys.push(key) > 0);
    return keys;
  };

  test('whatever the needs, the tiers never deadlock, and each need comes first (last, when deleting)', async () => {
    const property = fc.asyncProperty(acyclic, async (nodes) => {
      expect(findCycle(nodes)).toBeUndefined();
      const [forward, backward] = [await visited(buildGraph(nodes)), await visited(reversed(buildGraph(nodes)))];
      for (const { key, needs } of nodes) {
        for (const need of needs)
          expect([
            forward.indexOf(need) < forward.indexOf(key),
            backward.indexOf(need) > backward.indexOf(key),
          ]).toEqual([true, true]);
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test('a cycle is a path, without what merely leads to it', () => {
    const nodes = Object.entries({ lead: 'a', a: 'b', b: 'a' }).map(([key, need]) => ({ key, needs: [need] }));
    expect(findCycle(nodes)).toEqual(['a', 'b', 'a']);
  });
});

describe('refusals', () => {
  const invalid = (field, message) => new ApiError(422, { message, details: { causes: [{ field, message }] } });
  test.for([
    ['spec.selector', 'Invalid value: {"a":"b: c"}: field is immutable', true],
    ['roleRef', 'Invalid value: rbac.RoleRef{Name:"x"}: cannot change roleRef', true],
    ['parameters', 'Forbidden: updates to parameters are forbidden.', true],
    ['spec.size', 'Invalid value: "integer": failed rule: self == oldSelf', true],
    ['metadata.labels', 'Invalid value: "is immutable": a valid label must be', false],
    ['spec.resources.requests.storage', 'Forbidden: field can not be less than previous value', false],
    ['', 'ValidatingAdmissionPolicy denied request: the image is immutable', false],
  ])('%s: %s', ([field, message, isImmutable]) => expect(saysImmutable(invalid(field, message))).toBe(isImmutable));

  test.for([
    ['Invalid value: {"env":[{"value":"a}: b"}]}: field is immutable', 'x: Invalid value: field is immutable'],
    ['Invalid value: 99999: must be between 1 and 65535', 'x: Invalid value: 99999: must be between 1 and 65535'],
    [
      'Forbidden: pod updates may not change fields\n-  "Value": "a"',
      'x: Forbidden: pod updates may not change fields',
    ],
  ])('%s is cut short', ([message, shown]) =>
    expect(explainRejection(invalid('x', message), configMap('a'))[0].message).toBe(shown),
  );
});
