// Part of hub.test.js, whose control planes it shares.

import { expect, test } from 'vitest';
import { MEMBERS, propagate } from '../support/hub.js';
import { deployment } from '../support/objects.js';
import { startUi } from '../support/ui.js';

export function testWebView(h) {
  test('follows its objects by cluster', async (context) => {
    const t = await h.fixture(context);
    const agent = await (await startUi(context, h, [`--context hub -n ${t.ns}`])).signIn();
    const stream = await agent.follow('hub=true');
    await stream.until(() => stream.last('hub')?.objects.length === 0);
    const web = deployment('web', { replicas: 2 });
    await t.apply(web, propagate([web], { clusters: ['eu-1', 'us-1'], replicas: { mode: 'divide' } }));
    await stream.until(() => stream.last('hub').objects[0]?.ready);
    const { clusters, objects } = stream.last('hub');
    expect(clusters.map(({ name }) => name)).toEqual(expect.arrayContaining(MEMBERS));
    expect(clusters.find(({ name }) => name === 'eu-1').ready).toBe(true);
    expect(objects).toMatchObject([
      {
        object: { group: 'apps', kind: 'Deployment', namespace: t.ns, name: 'web' },
        copies: ['eu-1', 'us-1'].map((cluster) => ({ cluster, status: 'OK', ready: true, replicas: 1 })),
      },
    ]);
  });
}
