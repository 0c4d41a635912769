import { describe, expect, test } from 'vitest';
import { conditionIn, operator, pod, rule } from '../support/operator.js';
import { eventually } from '../support/process.js';

describe.concurrent('a rolling update', () => {
  const statusChecks = { conditions: [{ type: 'Ready', status: 'True' }] };
  const sync = ({ parent: { spec } }) => ({
    children: ['a', 'b', 'c'].map((name) => ({
      ...pod(name, spec.pod),
      metadata: { ...pod(name, spec.pod).metadata, namespace: spec.ns },
    })),
  });

  test.for([
    ['RollingRecreate', 'Namespaced', 'dynamic-apply'],
    ['RollingRecreate', 'Cluster', 'server-side-apply'],
  ])(
    '%s of a %s parent by %s halts at a failing check, outlasts a restart, and rolls back',
    async ([method, scope, strategy], context) => {
      const op = await operator(context, {
        scope,
        spec: {
          parentResource: { revisionHistory: { fieldPaths: ['spec.pod'] } },
          childResources: [rule('pods', method, 'v1', { statusChecks })],
        },
        hooks: { sync },
      });
      const { t } = op;
      const start = () => op.start('--apply-strategy', strategy, '--leader-election-namespace', t.ns);
      const want = (version, simulate) =>
        op.parent('p', { ns: t.ns, pod: { image: `registry.example/app:${version}`, simulate } });
      const reaches = (reason, message = '') =>
        op.until(
          'Widget',
          'p',
          (parent) =>
            parent.status?.observedGeneration === parent.metadata.generation &&
            conditionIn(parent, 'Updated')?.reason === reason &&
            conditionIn(parent, 'Updated').message.includes(message),
        );
      const pods = async () => (await t.list('Pod')).filter(({ metadata }) => !metadata.deletionTimestamp);
      const versions = async () => (await pods()).map(({ spec }) => spec.containers[0].image.at(-1)).join('');
      const revisions = () => t.list('ControllerRevision.metacontroller.k8s.io');

      await op.until('ServiceAccount', 'default');
      const first = await start();
      await want(1);
      await eventually(
        async () => (await pods()).filter((object) => conditionIn(object, 'Ready')?.status === 'True').length === 3,
      );
      const [, , untouched] = await pods();

      await want(2, 'not-ready');
      await reaches('RolloutWaiting', 'Pod a fails its status check: Ready has the status "False"');
      expect(await versions()).toBe('211');
      const prefix = scope === 'Cluster' ? `${t.ns}/` : '';
      expect((await revisions()).map(({ children }) => children[0].names.join()).sort()).toEqual([
        `${prefix}a`,
        `${prefix}b,${prefix}c`,
      ]);

      await first.kill();
      await t.kubectl('delete pod b');
      await start();
      await eventually(async () => (await versions()) === '211');

      await want(1);
      await reaches('OnLatestRevision');
      await eventually(async () => (await versions()) === '111');
      expect((await pods())[2].metadata.uid).toBe(untouched.metadata.uid);

      const seen = op.calls.length;
      await want(3);
      await eventually(async () => (await versions()) === '333');
      const { message } = conditionIn(await reaches('OnLatestRevision'), 'Updated');
      expect((await revisions()).map(({ metadata }) => `latest ControllerRevision: ${metadata.name}`)).toEqual([
        message,
      ]);
      expect(message).toMatch(new RegExp(`widgets\\.${t.group}-[0-9a-f]{40}$`));
      const isUp = (object) => !object.metadata.deletionTimestamp && conditionIn(object, 'Ready')?.status === 'True';
      expect(
        Math.min(
          ...op.calls.slice(seen + 2).map(({ body }) => Object.values(body.children['Pod.v1']).filter(isUp).length),
        ),
      ).toBe(2);
    },
  );

  test('RollingInPlace waits for each check, and changes outside the revision reach every child at once', async (context) => {
    const op = await operator(context, {
      spec: {
        parentResource: { revisionHistory: { fieldPaths: ['spec.pod'] } },
        childResources: [
          rule('pods', 'RollingInPlace', 'v1', { statusChecks: { conditions: [{ type: 'Approved' }] } }),
        ],
      },
      hooks: {
        sync: ({ parent: { spec } }) => ({
          children: ['a', 'b'].map((name) => pod(name, { ...spec.pod, labels: spec.labels })),
        }),
      },
    });
    const { t, until } = op;
    await until('ServiceAccount', 'default');
    await op.start();
    await op.parent('p', { pod: {} });
    const { uid } = (await until('Pod', 'b')).metadata;
    await op.parent('p', { pod: { image: 'registry.example/app:2' }, labels: { team: 'x' } });
    await until('Widget', 'p', (parent) => conditionIn(parent, 'Updated')?.reason === 'RolloutWaiting');
    expect((await until('Pod', 'b', ({ metadata }) => metadata.labels.team)).spec.containers[0].image).toMatch(/1$/);
    await t.kubectl(
      'patch pod a --subresource status -p',
      '{"status":{"observedGeneration":2,"conditions":[{"type":"Approved","status":"True"}]}}',
    );
    expect((await until('Pod', 'b', ({ spec }) => spec.containers[0].image.endsWith('2'))).metadata.uid).toBe(uid);
  });
});
