import { describe, expect, test } from 'vitest';
import { aggregatesStatus, aggregateStatus } from '../../src/hub/status/aggregate.ts';
import { job, statefulSet } from '../support/objects.js';

describe('summed status', () => {
  const part = (status, entry = {}) => ({
    entry: { cluster: 'c', status: 'OK', ready: true, ...entry },
    copy: status && { apiVersion: 'x.example/v1', kind: 'X', metadata: { generation: 2 }, status },
  });
  const source = statefulSet('db', {}, { generation: 5 });

  test.each([
    [2, true, 5],
    [1, true, undefined],
    [2, false, undefined],
  ])('with a member at generation %i of 2, and current: %s', (observedGeneration, isCurrent, expected) => {
    const status = aggregateStatus(
      source,
      [part({ observedGeneration: 2, replicas: 1 }), part({ observedGeneration, replicas: 2 })],
      isCurrent,
      0,
    );
    expect([status.replicas, status.observedGeneration]).toEqual([3, expected]);
  });

  test.each([
    [['Succeeded', undefined], undefined],
    [['Succeeded', 'Skipped'], 'Complete'],
    [['Succeeded', 'Failed'], 'Failed'],
  ])('a Job whose copies are %j', (phases, expected) => {
    const parts = phases.map((phase) => part(undefined, { outcome: phase && { phase } }));
    expect(aggregateStatus(job('j'), parts, true, 0).conditions?.at(-1).type).toBe(expected);
  });

  test('a duplicated StatefulSet is not observed until every copy is ready', () => {
    const observed = (...readiness) => {
      const parts = readiness.map((ready) => part({ observedGeneration: 2 }, { ready }));
      for (const { copy } of parts) copy.spec = { replicas: 1 };
      return aggregateStatus(source, parts, true, 0).observedGeneration;
    };
    expect([observed(true, false), observed(true, true)]).toEqual([undefined, 5]);
  });

  const DOWN = 'down';
  const ready = (status, message, more) => ({ type: 'Ready', status, message, ...more });
  const balanced = (...names) => ({ loadBalancer: { ingress: names.map((hostname) => ({ hostname })) } });
  const parent = (observedGeneration) => ({ parents: [{ conditions: [{ type: 'Accepted', observedGeneration }] }] });

  // The copies are in a, b and c, and at generation 2. The source is at generation 5.
  test.each([
    [
      'the worst copy gives the other fields',
      'x.example/v1 X',
      {},
      [
        { phase: 'Up', conditions: [ready('True')] },
        { phase: 'Stuck', conditions: [ready('False', 'x')] },
        { conditions: [ready('False', 'y')] },
      ],
      { phase: 'Stuck', conditions: [ready('False', 'b: x; c: y')] },
    ],
    [
      'trouble in one cluster is trouble',
      'x.example/v1 X',
      {},
      [
        { conditions: [{ type: 'Degraded', status: 'False' }] },
        { conditions: [{ type: 'Degraded', status: 'True', message: 'x' }] },
        {},
      ],
      { conditions: [{ status: 'True', message: 'b: x' }] },
    ],
    [
      'a member that is down is unknown',
      'x.example/v1 X',
      {},
      [{ readyReplicas: 2, conditions: [ready('True')] }, DOWN],
      { readyReplicas: 2, conditions: [ready('Unknown', 'b: the cluster is not ready')] },
    ],
    [
      'nothing outlives the last member',
      'apps/v1 Deployment',
      { replicas: 4, conditions: [ready('True')] },
      [DOWN],
      { replicas: 0, conditions: [{ status: 'Unknown' }] },
    ],
    [
      'a condition is as old as in the slowest copy',
      'x.example/v1 X',
      { conditions: [ready('True', '', { observedGeneration: 4 })] },
      [2, 1].map((observedGeneration) => ({ conditions: [ready('True', '', { observedGeneration })] })),
      { conditions: [{ observedGeneration: 4 }] },
    ],
    ["generations are the source's at any depth", 'x.example/v1 X', {}, [parent(2)], parent(5)],
    ['and stay strings', 'x.example/v1 X', {}, [{ observedGeneration: '2' }], { observedGeneration: '5' }],
    ['an address goes with its member', 'v1 Service', balanced('a', 'b'), [balanced('a'), DOWN], balanced('a')],
    ['unless no member answers', 'v1 Service', balanced('a', 'b'), [DOWN, DOWN], balanced('a', 'b')],
    [
      'a shared address is listed once',
      'networking.k8s.io/v1 Ingress',
      {},
      [balanced('a'), balanced('a')],
      balanced('a'),
    ],
    [
      'a Gateway has every address',
      'gateway.networking.k8s.io/v1 Gateway',
      {},
      [{ addresses: [{ value: 'a' }] }, { addresses: [{ value: 'b' }] }],
      { addresses: [{ value: 'a' }, { value: 'b' }] },
    ],
    [
      'a CronJob has the latest time',
      'batch/v1 CronJob',
      {},
      [{ lastScheduleTime: '1' }, { lastScheduleTime: '2' }],
      { lastScheduleTime: '2' },
    ],
    [
      'a budget is summed',
      'policy/v1 PodDisruptionBudget',
      {},
      [{ currentHealthy: 1 }, { currentHealthy: 2 }],
      { currentHealthy: 3 },
    ],
    ['a Pod in a member that is down', 'v1 Pod', {}, [{ phase: 'Running' }, DOWN], { phase: 'Unknown' }],
  ])('%s', (_, type, status, copies, expected) => {
    const [apiVersion, kind] = type.split(' ');
    const parts = copies.map((copy, index) =>
      part(copy === DOWN ? undefined : copy, { cluster: 'abc'[index], ready: copy === DOWN ? undefined : true }),
    );
    expect(aggregateStatus({ apiVersion, kind, metadata: { generation: 5 }, status }, parts, true, 0)).toMatchObject(
      expected,
    );
  });

  test.each([
    ['apps', 'Deployment', true, 'trueup', true],
    ['x.example', 'X', true, 'trueup-hub', true],
    ['x.example', 'X', true, 'trueup', false],
    ['x.example', 'X', false, 'trueup-hub', false],
    ['', 'Namespace', true, 'trueup-hub', false],
  ])('of %s %s, with a subresource: %s, last written by %s: %s', (group, kind, hasStatus, manager, expected) => {
    const metadata = { managedFields: [{ manager, subresource: 'status' }] };
    expect(aggregatesStatus({ metadata }, { group, kind, hasStatus })).toBe(expected);
  });
});
