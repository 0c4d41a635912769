// The scenarios of upgrade.test.js. In each, `make` runs the released command, `stored` lists what that left behind
// for the sample, and `goOn` runs today's command. `goOn` cannot count on any file of `make` but those in `stored`.

import { expect } from 'vitest';
import { CRDS } from '../support/backup.js';
import { decoded } from '../support/fixture.js';
import { configMap, crd, deployment, secret, widget } from '../support/objects.js';
import { eventually } from '../support/process.js';

const inNamespace = (prefix, namespace, plural) => `${prefix}/namespaces/${namespace}/${plural}`;
const configMaps = (namespace) => inNamespace('/api/v1', namespace, 'configmaps');
const secrets = (namespace) => inNamespace('/api/v1', namespace, 'secrets');
const deployments = (namespace) => inNamespace('/apis/apps/v1', namespace, 'deployments');
const widgets = (u, namespace = u.ns) => inNamespace(`/apis/${u.group}/v1`, namespace, 'widgets');
const contentsOf = (namespace) => [configMaps(namespace), secrets(namespace), deployments(namespace)];

const settings = (colour) => configMap('settings', { colour });
const login = (password = 'first') => secret('login', { password });
const web = deployment('web', { replicas: 1, container: { envFrom: [{ secretRef: { name: 'login' } }] } });

const colourIn = async (u, namespace = u.ns) =>
  (await u.api('GET', `${configMaps(namespace)}/settings`, { tolerated: 404 }))?.data.colour;
const passwordIn = async (u, namespace = u.ns) => decoded(await u.api('GET', `${secrets(namespace)}/login`)).password;
const createNamespace = (api, name) => api('POST', '/api/v1/namespaces', { body: { metadata: { name } } });
const numbers = ({ revisions }) => revisions.map(({ number }) => number);

/** With `restartOnConfigChange`, a change to how the Secret is digested would restart the Deployment's Pods. */
const declare = (u, objects, environment = { context: 'sandbox', namespace: u.ns }) =>
  u.write({
    'app.yaml': objects,
    'trueup.yaml': {
      apiVersion: 'trueup.dev/v1',
      kind: 'Project',
      name: 'app',
      restartOnConfigChange: true,
      components: { app: { path: 'app.yaml' } },
      environments: { prod: environment },
    },
  });

/** An inventory without hashes costs one run with dry runs. One that is never usable would otherwise go unnoticed. */
async function expectUnchanged(u, trueup) {
  expect([(await trueup.json('apply -e prod')).hasChanges, u.written()]).toEqual([false, []]);
  expect((await trueup.json('apply -e prod')).hasChanges).toBe(false);
  expect(u.relay.requests.filter(({ path }) => path.includes('dryRun')).map(({ path }) => path)).toEqual([]);
  expect(u.written()).toEqual([]);
}

/** `diff` exits with 1 when there are changes. */
async function savePlan(trueup, file) {
  const { code, all } = await trueup.attempt(`diff -e prod --out ${file}`);
  expect(code, all).toBe(1);
}

/**
 * Saves two plans. A plan holds the UID of each object that it changes, so only the plan that adds an object still fits
 * the objects of a sample. The other must then be refused for those objects, and not for its source or its format.
 */
const plans = {
  files: ['addition.json', 'change.json'],
  save: async (trueup, declareAs) => {
    declareAs([settings('pink'), login(), web, configMap('old'), configMap('new')]);
    await savePlan(trueup, 'addition.json');
    declareAs([settings('plum'), login(), web, configMap('new')]);
    await savePlan(trueup, 'change.json');
  },
  /** `clusters` are the prefixes that `written` gives each cluster's objects. */
  apply: async (u, trueup, declareAs, clusters) => {
    const everywhere = (...writes) =>
      writes.flatMap(([method, name]) => clusters.map((cluster) => `${method} ${cluster}configmaps/${name}`));
    declareAs([settings('plum'), login(), web, configMap('new')]);
    const changed = await trueup.attempt('apply -e prod --plan change.json');
    if (!u.isRestored) {
      expect(changed.code, changed.all).toBe(0);
      return expect(u.written()).toEqual(everywhere(['DELETE', 'old'], ['PATCH', 'new'], ['PATCH', 'settings']).sort());
    }
    expect(changed.stderr).toMatch(/ConfigMap \S+\/settings: has changed since the plan was saved/);
    expect([changed.code, u.written()]).toEqual([2, []]);
    declareAs([settings('pink'), login(), web, configMap('old'), configMap('new')]);
    await trueup.run('apply -e prod --plan addition.json');
    return expect(u.written()).toEqual(everywhere(['PATCH', 'new']));
  },
};

const app = {
  make: async (u, trueup) => {
    for (const objects of [
      [settings('teal'), login('first'), web, configMap('old')],
      [settings('pink'), login('second'), web],
      [settings('plum'), login('second'), web],
    ]) {
      declare(u, objects);
      await trueup.run('apply -e prod');
    }
  },
  stored: (u) => ({ sandbox: contentsOf(u.ns) }),
  goOn: async (u, trueup) => {
    declare(u, [settings('plum'), login('second'), web]);
    await expectUnchanged(u, trueup);
    await trueup.run('apply -e prod --verify --wait');
    expect(await trueup.json('status -e prod')).toMatchObject({ ready: true, drifted: false, revision: { number: 3 } });
    expect((await trueup.json(`list -n ${u.ns}`)).apps).toMatchObject([{ name: 'app', objects: 3 }]);
    expect(numbers(await trueup.json('history -e prod'))).toEqual([1, 2, 3]);
    expect(u.written()).toEqual([]);

    await trueup.run('rollback -e prod');
    expect([await colourIn(u), u.written()]).toEqual(['pink', ['PATCH configmaps/settings']]);
    await trueup.run('rollback 1 -e prod');
    expect([await colourIn(u), await passwordIn(u)]).toEqual(['teal', 'first']);

    await trueup.run('delete -e prod --wait');
    expect([await colourIn(u), (await u.api('GET', secrets(u.ns))).items]).toEqual([undefined, []]);
  },
};

const savedPlans = {
  make: async (u, trueup) => {
    declare(u, [settings('pink'), login(), web, configMap('old')]);
    await trueup.run('apply -e prod');
    await plans.save(trueup, (objects) => declare(u, objects));
  },
  stored: (u) => ({ sandbox: contentsOf(u.ns), files: plans.files }),
  goOn: (u, trueup) => plans.apply(u, trueup, (objects) => declare(u, objects), ['']),
};

const sync = {
  make: async (u, trueup) => {
    declare(u, [settings('teal'), login(), web]);
    const service = await trueup.start('sync -e prod --leader-elect');
    await service.ready();
    await trueup.run('pause -e prod --reason upgrade');
    await service.stop();
  },
  stored: (u) => ({ sandbox: contentsOf(u.ns) }),
  goOn: async (u, trueup) => {
    declare(u, [settings('teal'), login(), web]);
    const service = await trueup.start('sync -e prod --leader-elect');
    await service.logged('paused', { reason: 'upgrade' });
    await trueup.run('resume -e prod');
    await service.logged('in step', { unchanged: 3 });
    await u.api('DELETE', `${configMaps(u.ns)}/settings`);
    // After `resume`, a second full run may be what creates it again.
    await eventually(() => service.all('drift repaired').length + service.all('applied').length);
    await service.stop();
    expect([await colourIn(u), u.written()]).toEqual(['teal', ['PATCH configmaps/settings']]);
    expect(numbers(await trueup.json('history -e prod'))).toEqual([1]);
  },
};

const declareFleet = (u, objects) =>
  declare(u, objects, {
    clusters: Object.fromEntries(
      ['a', 'b'].map((name) => [name, { context: 'sandbox', namespace: `${u.ns}-${name}` }]),
    ),
    overrides: [{ clusters: ['b'], resources: [{ name: 'settings' }], merge: { data: { region: 'us' } } }],
    rollout: { waves: [{ clusters: ['a'] }] },
  });
const coloursOfFleet = (u) => Promise.all(['a', 'b'].map((name) => colourIn(u, `${u.ns}-${name}`)));
const storedFleet = (u) => ['a', 'b'].flatMap((name) => contentsOf(`${u.ns}-${name}`));

const fleet = {
  make: async (u, trueup) => {
    for (const colour of ['teal', 'pink']) {
      declareFleet(u, [settings(colour), login(), web]);
      await trueup.run('apply -e prod --create-namespace');
    }
  },
  stored: (u) => ({ sandbox: storedFleet(u) }),
  goOn: async (u, trueup) => {
    declareFleet(u, [settings('pink'), login(), web]);
    await expectUnchanged(u, trueup);
    const service = await trueup.start('sync -e prod');
    await service.ready();
    await service.stop();
    const { clusters, warnings } = await trueup.json('status -e prod');
    expect([clusters.map(({ state }) => state), warnings]).toEqual([['ready', 'ready'], []]);
    expect((await trueup.json('history -e prod')).clusters.map(numbers)).toEqual([
      [1, 2],
      [1, 2],
    ]);
    expect(u.written()).toEqual([]);

    await trueup.run('rollback -e prod');
    expect(await coloursOfFleet(u)).toEqual(['teal', 'teal']);
    expect(u.written()).toEqual(['PATCH a/configmaps/settings', 'PATCH b/configmaps/settings']);
  },
};

const savedFleetPlans = {
  make: async (u, trueup) => {
    declareFleet(u, [settings('pink'), login(), web, configMap('old')]);
    await trueup.run('apply -e prod --create-namespace');
    await plans.save(trueup, (objects) => declareFleet(u, objects));
  },
  stored: (u) => ({ sandbox: storedFleet(u), files: plans.files }),
  goOn: (u, trueup) => plans.apply(u, trueup, (objects) => declareFleet(u, objects), ['a/', 'b/']),
};

const IN_FILE = '--file checkpoint.gz';
const inStore = (u) => `--store sandbox --store-namespace ${u.ns}-store`;
const saveState = (u, where) => `state save cp -n ${u.ns} --kind Widget.${u.group} ${where}`;
const setStatus = (u, status) => u.api('PATCH', `${widgets(u)}/a/status`, { body: { status } });
const LOGIN_REFERENCE = { name: 'login', resourceRef: { apiVersion: 'v1', kind: 'Secret', name: 'login' } };

const checkpoints = {
  make: async (u, trueup) => {
    await u.api('POST', CRDS, { body: crd(u.group, { subresources: { status: {} } }) });
    await u.api('POST', secrets(u.ns), { body: login() });
    await eventually(() => u.api('POST', widgets(u), { body: widget(u.group, 'a', { size: 1 }), tolerated: 404 }));
    await setStatus(u, { id: 1, resources: [LOGIN_REFERENCE] });
    await trueup.run(saveState(u, inStore(u)));
    await setStatus(u, { id: 2 });
    await trueup.run(saveState(u, inStore(u)));
    await trueup.run(saveState(u, `${IN_FILE} --plaintext`));
  },
  // A checkpoint knows its namespace by UID, so a sample stands for a cluster that has been lost.
  stored: (u) => ({ sandbox: [`${CRDS}/widgets.${u.group}`, secrets(`${u.ns}-store`)], files: ['checkpoint.gz'] }),
  goOn: async (u, trueup) => {
    const restored = async (name, where) => {
      const namespace = `${u.freshNamespace}-${name}`;
      await trueup.run(`state restore cp -n ${namespace} ${where}`);
      return [(await u.api('GET', `${widgets(u, namespace)}/a`)).status.id, await passwordIn(u, namespace)];
    };
    expect(await restored('file', IN_FILE)).toEqual([2, 'first']);
    expect(await restored('first', `${inStore(u)} --revision 1`)).toEqual([1, 'first']);
    if (u.isRestored) {
      await trueup.run(`state restore cp ${inStore(u)}`);
    } else {
      u.relay.reset();
      expect(await trueup.run(saveState(u, inStore(u)))).toContain('No changes');
      await trueup.run(saveState(u, `${IN_FILE} --plaintext`));
      expect(u.relay.writes().map(({ path }) => path)).toEqual([]);
    }

    await setStatus(u, { id: 3 });
    await trueup.run(saveState(u, inStore(u)));
    expect(await restored('third', `${inStore(u)} --revision 3`)).toEqual([3, 'first']);
  },
};

const operatorOf = (u) => `
  import { defineController } from 'trueup/controller';
  import { z } from 'zod';

  export default defineController({
    parent: {
      apiVersion: '${u.group}/v1',
      kind: 'Widget',
      spec: z.object({ colour: z.string() }),
      status: z.object({ colour: z.string().optional() }),
    },
    children: {
      configMaps: { apiVersion: 'v1', kind: 'ConfigMap' },
      secrets: { apiVersion: 'v1', kind: 'Secret' },
      deployments: { apiVersion: 'apps/v1', kind: 'Deployment', update: 'Recreate' },
    },
    sync: ({ parent, children }) => ({
      status: { colour: children.configMaps.settings?.data.colour },
      children: [{ ...${JSON.stringify(settings(''))}, data: parent.spec }, ...${JSON.stringify([login(), web])}],
    }),
  });`;

/** The parent's status shows the new colour only after a whole sync has seen every child. */
function controller(strategy) {
  const start = (u, trueup) => {
    u.write({ 'operator.ts': operatorOf(u) });
    return trueup.start(`controller -f operator.ts -n ${u.ns} --apply-strategy ${strategy}`);
  };
  const untilStatus = (u, colour) =>
    eventually(async () => (await u.api('GET', `${widgets(u)}/a`)).status?.colour === colour);
  return {
    make: async (u, trueup) => {
      const service = await start(u, trueup);
      const body = widget(u.group, 'a', { colour: 'teal' });
      await eventually(() => u.api('POST', widgets(u), { body, tolerated: 404 }));
      await untilStatus(u, 'teal');
      await service.stop();
    },
    stored: (u) => ({ sandbox: [`${CRDS}/widgets.${u.group}`, widgets(u), ...contentsOf(u.ns)] }),
    goOn: async (u, trueup) => {
      await u.api('PATCH', `${widgets(u)}/a`, { body: { spec: { colour: 'pink' } } });
      const service = await start(u, trueup);
      await untilStatus(u, 'pink');
      await service.stop();
      const writes = u.written().filter((write) => !write.endsWith(' widgets/a/status'));
      expect(writes).toEqual([expect.stringMatching(/ configmaps\/settings$/)]);
    },
  };
}

const hubKinds = (u, plural) => inNamespace('/apis/trueup.dev/v1', u.ns, plural);
const onHub = (u) => `--context hub -n ${u.ns}-hub`;
const join = (u, trueup) => trueup.run(`hub join member ${onHub(u)} --member-context sandbox`);
const untilPropagated = (u) =>
  eventually(async () => {
    const { items } = await u.hubApi('GET', hubKinds(u, 'federatedobjects'));
    const isDone = ({ metadata, status }) =>
      status?.observedGeneration === metadata.generation && status.clusters[0]?.status === 'OK';
    return items.length === 3 && items.every(isDone);
  });

const hub = {
  needsHub: true,
  make: async (u, trueup) => {
    await join(u, trueup);
    const service = await trueup.start(`hub ${onHub(u)}`);
    await service.ready();
    const policy = (kind, spec) => ({ apiVersion: 'trueup.dev/v1', kind, metadata: { name: 'all' }, spec });
    const settingsKind = { apiVersion: 'v1', kind: 'ConfigMap', name: 'settings' };
    const resources = [settingsKind, { apiVersion: 'apps/v1', kind: 'Deployment' }];
    await createNamespace(u.hubApi, u.ns);
    for (const [path, body] of [
      [configMaps(u.ns), settings('teal')],
      [secrets(u.ns), login()],
      [deployments(u.ns), web],
      [
        hubKinds(u, 'overridepolicies'),
        policy('OverridePolicy', { resources: [settingsKind], merge: { data: { region: 'us' } } }),
      ],
      [hubKinds(u, 'propagationpolicies'), policy('PropagationPolicy', { resources })],
    ])
      await u.hubApi('POST', path, { body });
    await untilPropagated(u);
    await service.stop();
  },
  // The member's registration holds a token, so it is no part of the sample.
  stored: (u) => ({
    sandbox: contentsOf(u.ns),
    hub: [
      `${secrets(`${u.ns}-hub`)}/trueup-hub`,
      ...contentsOf(u.ns),
      ...['overridepolicies', 'propagationpolicies', 'federatedobjects'].map((plural) => hubKinds(u, plural)),
    ],
  }),
  restore: async (u, trueup) => {
    u.write({ 'crds.yaml': await trueup.run('install hub --crds-only') });
    await u.kubectl('apply --server-side --force-conflicts --kubeconfig .kubeconfig --context hub -f crds.yaml');
    await u.restore();
    await join(u, trueup);
  },
  goOn: async (u, trueup) => {
    const service = await trueup.start(`hub ${onHub(u)}`);
    await service.ready();
    await u.hubApi('PATCH', `${configMaps(u.ns)}/settings`, { body: { data: { colour: 'pink' } } });
    await eventually(async () => (await colourIn(u)) === 'pink');
    await untilPropagated(u);
    // Nothing shows that the hub has passed over a copy, except that it sends the member no more requests.
    await eventually(() => Date.now() - u.relay.requests.at(-1).time > 500);
    expect((await u.api('GET', `${configMaps(u.ns)}/settings`)).data).toEqual({ colour: 'pink', region: 'us' });

    // The copies go with their sources only if the hub knows them for its own.
    const remaining = (api) => Promise.all(contentsOf(u.ns).map(async (path) => (await api('GET', path)).items));
    const isEmpty = async (api) =>
      (await remaining(api)).flat().every(({ metadata }) => metadata.name === 'kube-root-ca.crt');
    for (const path of [`${configMaps(u.ns)}/settings`, `${deployments(u.ns)}/web`, `${secrets(u.ns)}/login`])
      await u.hubApi('DELETE', path);
    await eventually(async () => (await isEmpty(u.api)) && isEmpty(u.hubApi));
    await service.stop();
    expect(u.written()).toEqual([
      'DELETE configmaps/settings',
      'DELETE deployments/web',
      'DELETE secrets/login',
      'PATCH configmaps/settings',
    ]);
    await trueup.run(`hub leave member ${onHub(u)} --member-context sandbox`);
  },
};

const seed = configMap('seed', {}, { annotations: { 'argocd.argoproj.io/hook': 'PreSync' } });
const wipe = configMap('wipe', {}, { annotations: { 'helm.sh/hook': 'post-delete' } });

/** The release applied hooks as members. */
const hooks = {
  make: async (u, trueup) => {
    declare(u, [settings('teal'), seed, wipe]);
    await trueup.run('apply -e prod');
  },
  stored: (u) => ({ sandbox: contentsOf(u.ns) }),
  goOn: async (u, trueup) => {
    declare(u, [settings('teal'), seed, wipe]);
    await expectUnchanged(u, trueup);
    await trueup.run('status -e prod');
    declare(u, [settings('pink'), seed]);
    await trueup.run('apply -e prod');
    expect(u.written()).toEqual(['DELETE configmaps/seed', 'PATCH configmaps/seed', 'PATCH configmaps/settings']);
  },
};

function declareChart(u) {
  u.write({
    'chart/Chart.yaml': 'apiVersion: v2\nname: chart\nversion: 0.1.0',
    'chart/templates/all.yaml': [settings('teal'), login('x{{ randAlphaNum 12 }}')],
  });
  return `apply -a app -n ${u.ns} -f chart`;
}

/** The release stored no render, so the password is known only from the revision. */
const chart = {
  needsHelm: true,
  make: (u, trueup) => trueup.run(declareChart(u)),
  stored: (u) => ({ sandbox: contentsOf(u.ns) }),
  goOn: async (u, trueup) => {
    expect([(await trueup.json(declareChart(u))).hasChanges, u.written()]).toEqual([false, []]);
    expect(await trueup.run(declareChart(u))).toContain('No changes');
    expect(u.relay.writes()).toEqual([]);
  },
};

export const SCENARIOS = {
  app,
  hooks,
  chart,
  'saved-plans': savedPlans,
  sync,
  fleet,
  'saved-fleet-plans': savedFleetPlans,
  checkpoints,
  'dynamic-apply': controller('dynamic-apply'),
  'server-side-apply': controller('server-side-apply'),
  hub,
};
