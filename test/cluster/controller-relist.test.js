import { test } from 'vitest';
import { configMap, secret } from '../support/objects.js';
import { operator, rule } from '../support/operator.js';
import { eventually } from '../support/process.js';

test('after its watches have expired, a controller still notices that a child or a related object is deleted', async (context) => {
  const op = await operator(context, {
    spec: { childResources: [rule('configmaps', 'InPlace')] },
    hooks: {
      customize: ({ parent }) => ({
        relatedResources: [{ apiVersion: 'v1', resource: 'secrets', namespace: parent.metadata.namespace }],
      }),
      sync: ({ related }) => ({
        children: [configMap('child', { related: Object.keys(related['Secret.v1']).join() })],
      }),
      finalize: ({ children }) => ({ finalized: Object.keys(children['ConfigMap.v1']).length === 0 }),
    },
  });
  const { t } = op;
  const isWatch = ({ path }) => /\/(configmaps|secrets)\?.*watch=true/.test(path);
  const held = [];
  t.relay.intercept = (request, faults) =>
    isWatch(request) && new Promise((resolve) => held.push(() => resolve(faults.status(410, { reason: 'Expired' }))));
  await op.apply(secret('login', {}));
  const running = await op.start();
  await op.parent('p', {});
  await op.until('ConfigMap', 'child', ({ data }) => data.related === 'login');
  await eventually(() => held.length === 2);

  // Both objects come through the new lists unchanged.
  t.relay.intercept = undefined;
  t.relay.reset();
  for (const expire of held) expire();
  await eventually(() => t.relay.requests.filter(isWatch).length === 2);

  await t.kubectl('delete configmap child --wait=false');
  await eventually(() => running.all('child created').length === 2);
  await t.kubectl('delete secret login');
  await op.until('ConfigMap', 'child', ({ data }) => data.related === '');
  await t.kubectl('delete', `widgets.${t.group}`, 'p', '--wait=false');
  await op.gone('Widget', 'p');
});
