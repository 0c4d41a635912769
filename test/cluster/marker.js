// Part of manual.test.js, whose control planes it uses. Every command meets a Secret with a marker in it, once where it
// succeeds and once where it fails, mostly because an admission policy refuses the Secret and quotes it.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { allCommands, commandIn } from '../support/commands.js';
import { gitServer } from '../support/git.js';
import { policy } from '../support/hub.js';
import { configMap, crd, deployment, namespace, secret } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { startUi } from '../support/ui.js';

const MARKER = 'MARKER-MARKER-MARKER';
/** Plain, as Go prints bytes, and in base64 at each of its three alignments. */
const LEAK = new RegExp(
  ['MARKER', '77 65 82 75 69 82', ...[0, 1, 2].map((shift) => btoa(MARKER.slice(shift, shift + 9)))].join('|'),
);
/** The first three print Secrets or values, which is their job. The others meet none. */
const EXEMPT =
  /^(render|controller render|import helm|init|lock|completion|install (controller|hub|server)|sandbox .*)$/;

const login = (version, extra) => secret('login', { password: `${MARKER}-${version}`, ...extra });
const REFUSED = { refuse: 'yes' };

const admission = (kind, spec) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind,
  metadata: { name: 'nosy' },
  spec,
});
const NOSY = [
  admission('ValidatingAdmissionPolicy', {
    matchConstraints: {
      namespaceSelector: { matchLabels: { nosy: 'true' } },
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['*'], resources: ['secrets'] }],
    },
    variables: [{ name: 'it', expression: "request.operation == 'DELETE' ? oldObject : object" }],
    validations: [
      {
        expression:
          "!has(variables.it.data) || !((request.operation == 'DELETE' ? 'hold' : 'refuse') in variables.it.data)",
        messageExpression: "'nosy: ' + string(variables.it.data.password)",
      },
    ],
  }),
  admission('ValidatingAdmissionPolicyBinding', { policyName: 'nosy', validationActions: ['Deny'] }),
  namespace('nosy', { labels: { nosy: 'true' } }),
];

const OPERATOR = `import { defineDecorator } from 'trueup/controller';
export default defineDecorator({
  name: 'copier',
  parent: { apiVersion: 'v1', kind: 'ConfigMap', labelSelector: { matchLabels: { copy: 'true' } } },
  children: { copies: { apiVersion: 'v1', kind: 'Secret' } },
  related: { secrets: { apiVersion: 'v1', kind: 'Secret' } },
  sync({ parent: { metadata: { name } }, related }) {
    const { password } = related.secrets.login.data;
    if (name === 'throws') throw new Error('cannot use ' + atob(password));
    const data = { password, ...(name === 'refused' && { refuse: 'eWVz' }) };
    return { children: [{ apiVersion: 'v1', kind: 'Secret', metadata: { name }, data }], events: [{ reason: 'Copied', message: atob(password) }] };
  },
});`;

export function testMarker(r) {
  const covered = new Set();
  const cover = (line, outcome) => covered.add(`${commandIn(line.split(' '))} ${outcome}`);
  const clean = (text, where) => expect(text, where).not.toMatch(LEAK);

  /** `shows` proves that the Secret was met, and hidden. */
  async function command(outcome, line, shows = '') {
    const { code, all } = await r.trueup(line);
    expect(outcome === 'fails' ? [2] : [0, 1], `${line}\n${all}`).toContain(code);
    expect(all, line).toContain(shows);
    clean(all, line);
    cover(line, outcome);
  }
  const [succeeds, fails] = ['succeeds', 'fails'].map((outcome) => (line, shows) => command(outcome, line, shows));

  /** `task` takes it through both. */
  async function service(context, line, task) {
    const running = await r.start(context, `trueup ${line} --log-level debug`);
    await task(running, (text) => eventually(() => running.output().includes(text), 30_000));
    for (const path of ['/metrics', '/readyz', '/healthz']) clean((await running.probe(path)).text, path);
    await running.stop();
    clean(running.output(), line);
    for (const outcome of ['succeeds', 'fails']) cover(line, outcome);
  }

  const web = deployment('web', { container: { envFrom: [{ secretRef: { name: 'login' } }] } });
  const declare = (...objects) => r.write({ 'marked/app.yaml': [web, ...objects] });
  const [ONE, FLEET] = ['one', 'fleet'].map((environment) => `--project marked -e ${environment}`);
  const QUOTED = 'nosy: (hidden)';

  test('is not shown by the commands on an app', async () => {
    for (const cluster of ['eu-1', 'us-1']) await r.must(`kubectl --context ${cluster} create -f -`, NOSY);
    await eventually(
      async () =>
        (
          await r.shell(
            'kubectl -n nosy create secret generic x --from-literal=refuse=1 --from-literal=password=1 --dry-run=server',
          )
        ).code,
    );
    const overrides = [
      { clusters: ['us-1'], resources: [{ kind: 'Secret' }], merge: { stringData: { password: `${MARKER}-us` } } },
    ];
    const environments = {
      one: { namespace: 'nosy' },
      fleet: { namespace: 'nosy', clusters: { 'eu-1': {}, 'us-1': {} }, overrides },
    };
    const components = { app: { path: 'app.yaml' } };
    r.write({
      'marked/trueup.yaml': {
        apiVersion: 'trueup.dev/v1',
        kind: 'Project',
        name: 'marked',
        restartOnConfigChange: true,
        components,
        environments,
      },
    });

    r.write({ 'marked/crd.json': crd('example.com') });
    declare(login(1));
    await succeeds(`apply ${FLEET} -o json`);
    declare(login(2));
    await Promise.all([
      succeeds(`diff ${ONE} -o markdown --out marked.json`, '(hidden)'),
      succeeds(`diff ${FLEET} -o json`, '"hidden": true'),
      succeeds(`explain ${FLEET} Secret/login`, '(hidden)'),
      succeeds('types --out marked/kinds --check -f marked/app.yaml -f marked/crd.json'),
      fails(`types --out marked/kinds ${ONE}`, 'no CustomResourceDefinition'),
      succeeds(`params ${ONE}`),
      succeeds(`install sync ${ONE}`, 'the source has Secrets'),
    ]);
    clean(readFileSync(join(r.folder, 'marked.json'), 'utf8'), 'the saved plan');
    await succeeds(`apply ${ONE} --plan marked.json`, '(hidden)');
    await succeeds(`rollback ${ONE}`, '(hidden)');
    await succeeds(`history show 1 ${ONE}`, '(hidden)');
    await succeeds(`history diff 1 2 ${ONE} -o json`, '"hidden": true');
    await Promise.all(
      [`status ${ONE}`, `history ${ONE} -o json`, 'list -o json'].map((line) => succeeds(line, 'marked')),
    );

    const checks = [{ ...login(3), metadata: { name: 'check', annotations: { 'trueup.dev/hook': 'test' } } }];
    declare(login(2), ...checks);
    await succeeds(`apply ${ONE}`);
    await succeeds(`test ${ONE} -o json`, 'succeeded');
    declare(login(2), { ...checks[0], stringData: login(3, REFUSED).stringData });
    await succeeds(`apply ${ONE}`);
    await fails(`test ${ONE}`, QUOTED);

    declare(login(3, REFUSED));
    await Promise.all([
      fails(`apply ${ONE} -o json`, QUOTED),
      fails(`apply ${FLEET}`, QUOTED),
      fails(`diff ${ONE} -o markdown`, QUOTED),
    ]);
    r.write({
      'marked/app.yaml': `apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: ${MARKER}: [\n`,
    });
    await Promise.all(
      [`diff ${ONE}`, `explain ${FLEET} Secret/login`, `install sync ${ONE}`].map((line) => fails(line, 'app.yaml:4')),
    );
    await Promise.all(
      [
        `params ${ONE} --set ${MARKER.toLowerCase()}`,
        `rollback 9 ${ONE}`,
        `history show 9 ${ONE}`,
        `history diff 9 ${ONE}`,
        'status -a none',
        'history -a none',
        'list --as nobody',
      ].map((line) => fails(line)),
    );
  });

  test('is not shown by the web view', async (context) => {
    const ui = await startUi(context, { trueup: (words) => r.trueup(words.join(' ')) }, ['--project marked']);
    const agent = await ui.signIn();
    const [id, apply] = ['_project/one', { action: 'apply' }];
    for (const path of ['', '/revision?revision=1', '/diff?from=1', '/object?kind=Secret&namespace=nosy&name=login'])
      await agent.get(`apps/${id}${path}`);
    declare(login(2, { more: MARKER }));
    expect(JSON.stringify(await agent.post(`apps/${id}/plan`, apply))).toContain('"hidden":true');
    declare(login(3, REFUSED));
    expect(JSON.stringify(await agent.post(`apps/${id}/plan`, apply))).toContain(QUOTED);
    clean(agent.seen + ui.running.output(), 'ui');
    for (const outcome of ['succeeds', 'fails']) cover('ui', outcome);
  });

  test('is not shown by a sync', (context) => {
    declare(login(4), ...['a', 'b'].map((name) => ({ ...login(4), metadata: { name } })));
    return service(context, `sync ${ONE} --max-prune 0`, async (running, shows) => {
      await running.ready();
      await r.must(`kubectl -n nosy patch secret login -p '{"stringData":{"password":"${MARKER}-edited"}}'`);
      await running.logged('drift repaired');
      for (const order of ['pause', 'resume'])
        await Promise.all([succeeds(`${order} ${ONE}`), fails(`${order} -a none`)]);
      await fails(`allow-prune ${ONE}`);
      const { labels } = JSON.parse(await r.must('kubectl -n nosy get secret a -o json')).metadata;
      await r.must('kubectl -n nosy apply --server-side --field-manager trueup -f -', {
        ...login(4),
        metadata: { name: 'stray', labels },
      });
      await running.logged('prune held back');
      await succeeds(`allow-prune ${ONE}`, 'stray');
      declare(login(5, REFUSED), ...['a', 'b'].map((name) => ({ ...login(4), metadata: { name } })));
      await shows(QUOTED);
      await eventually(async () => (await r.trueup(`status ${ONE}`)).all.includes(QUOTED));
      await succeeds(`status ${ONE} -o json`, QUOTED);
    });
  });

  test('is not shown by the server', async (context) => {
    const site = await gitServer(context, r.folder);
    const commit = async (object) => {
      r.write({ 'served/app.yaml': { ...object, metadata: { name: 'served' } } });
      await r.must(
        `cd served && git init -qb main && git add . && git -c user.name=test -c user.email=test@example.com commit -qm change`,
      );
    };
    const app = () => r.must('kubectl -n nosy get app served -o json');
    const says = (text) => eventually(async () => (await app()).includes(text));
    await commit(login(9));
    await r.must('kubectl -n nosy create rolebinding served --clusterrole admin --serviceaccount nosy:default');
    await service(context, 'server', async (running) => {
      await running.ready();
      const spec = { source: { git: { url: `${site.url}/served/.git` } }, approval: 'manual', interval: '1s' };
      await r.must('kubectl -n nosy create -f -', policy('App', 'served', spec));
      await says('AwaitingApproval');
      await fails('approve 0123456789abcdef -a served -n nosy', 'the plan that waits');
      await succeeds('approve -a served -n nosy -o json', 'served');
      await says('"Deployed"');
      await r.must(`kubectl -n nosy patch app served --type merge -p '{"spec":{"approval":"automatic"}}'`);
      await commit(login(10, REFUSED));
      await says(QUOTED);
      clean(await app(), 'the App');
      await r.must('kubectl -n nosy delete app served');
    });

    const repository = secret(
      'repository',
      { url: 'https://git.example/shop.git', password: MARKER },
      { namespace: 'argocd', labels: { 'argocd.argoproj.io/secret-type': 'repository' } },
    );
    const metadata = { name: 'shop', namespace: 'argocd' };
    const source = { repoURL: 'https://git.example/shop.git', path: 'deploy' };
    const destination = { server: 'https://kubernetes.default.svc', namespace: 'shop' };
    const sourceRef = { kind: 'GitRepository', name: 'shop' };
    r.write({
      'peers.yaml': [
        repository,
        {
          apiVersion: 'argoproj.io/v1alpha1',
          kind: 'Application',
          metadata,
          spec: { project: 'default', source, destination },
        },
        {
          apiVersion: 'source.toolkit.fluxcd.io/v1',
          kind: 'GitRepository',
          metadata,
          spec: { url: source.repoURL, secretRef: { name: 'repository' } },
        },
        {
          apiVersion: 'kustomize.toolkit.fluxcd.io/v1',
          kind: 'Kustomization',
          metadata,
          spec: { sourceRef, prune: true },
        },
      ],
      'spoilt-peers.yaml': `apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: ${MARKER}: [\n`,
    });
    for (const peer of ['argocd', 'flux'])
      await Promise.all([
        succeeds(`import ${peer} -f peers.yaml`, 'name: repository'),
        fails(`import ${peer} -f spoilt-peers.yaml`, 'spoilt-peers.yaml:4'),
      ]);
  });

  test('is not shown by a controller', (context) => {
    r.write({ 'copier.ts': OPERATOR });
    return service(context, 'controller -f copier.ts -n nosy', async (running, shows) => {
      await r.must(
        'kubectl -n nosy create -f -',
        ['copied', 'refused', 'throws'].map((name) => configMap(name, {}, { labels: { copy: 'true' } })),
      );
      await Promise.all([running.logged('child created'), shows(QUOTED), shows('cannot use (hidden)')]);
    });
  });

  test('is not shown by a hub', (context) =>
    service(context, 'hub --context hub', async (running, shows) => {
      const placing = policy('PropagationPolicy', 'all', {
        resources: [{ apiVersion: 'v1', kind: 'Secret' }],
        clusters: ['us-1'],
      });
      const named = (name, extra) => ({ ...login(6, extra), metadata: { name } });
      const broken = { ...policy('Cluster', 'broken', { secretRef: { namespace: 'default', name: 'broken' } }) };
      await r.must('kubectl --context hub create -f -', [
        namespace('nosy'),
        secret('broken', { value: `token: ${MARKER}: [` }),
        broken,
      ]);
      await r.must('kubectl --context hub -n nosy create -f -', [named('sent'), named('refused', REFUSED), placing]);
      await Promise.all([
        running.logged('applied', { object: 'Secret nosy/sent' }),
        shows(QUOTED),
        running.logged('cluster not ready', { cluster: 'broken' }),
      ]);
      await succeeds('hub leave broken --context hub');
      await succeeds('hub drain us-1 --context hub');
      await succeeds('hub uncordon us-1 --context hub');
      await succeeds('hub join us-1 --context hub --member-context us-1');
      await Promise.all([
        fails('hub drain none --context hub'),
        fails('hub uncordon none --context hub'),
        fails('hub leave none --context hub'),
        fails('hub join us-1 --context hub --member-context us-1 --role none'),
      ]);
    }));

  test('is not shown by state', async (context) => {
    const [SOURCE, STORE] = ['-n plain --kind Secret', '--store vault'];
    await r.must('kubectl create namespace plain && kubectl -n plain apply -f -', login(7, REFUSED));
    await succeeds(`state save marked ${SOURCE} ${STORE} -o json`);
    await service(context, `state watch marked ${SOURCE} ${STORE}`, async (running, shows) => {
      await running.ready();
      await r.must('kubectl -n plain delete secret login');
      await shows('none of the objects');
    });
    await fails(`state save marked ${SOURCE} ${STORE}`);
    await r.must('kubectl -n plain apply -f -', login(8, REFUSED));
    await r.must('kubectl --context us-1 -n nosy delete secret login');
    await Promise.all([
      succeeds(`state show marked ${STORE} -o json`, '(hidden)'),
      succeeds(`state diff marked ${STORE}`, '(hidden)'),
      succeeds(`state list ${STORE}`),
      succeeds(`state restore marked ${STORE} -n restored -o json`),
      fails(`state restore marked ${STORE} --context new -n nosy`, QUOTED),
      fails(`state restore marked ${STORE}`, 'differs in data.password'),
      ...['show marked', 'diff marked', 'list'].map((words) => fails(`state ${words} --file marked/app.yaml`)),
    ]);
    await fails(`state move marked ${SOURCE} --to new --to-namespace nosy`, QUOTED);
    await succeeds(`state move marked ${SOURCE} --to new`);
  });

  test('is in no Event, no annotation, and no object but a Secret', async () => {
    for (const cluster of ['hub', 'eu-1', 'us-1']) {
      const kinds = `secrets,events,configmaps,deployments,replicasets,leases${cluster === 'hub' ? ',federatedobjects,clusters,propagationpolicies' : ''}`;
      const { items } = JSON.parse(await r.must(`kubectl --context ${cluster} get ${kinds} -A -o json`));
      expect(JSON.stringify(items)).toMatch(LEAK);
      // kubectl's own annotation has the value, and is on the one Secret that it applied, and on the copies of that.
      const isKubectls = ({ metadata }) => ['plain', 'restored'].includes(metadata.namespace);
      for (const item of items.filter((object) => !isKubectls(object)))
        clean(JSON.stringify(item.kind === 'Secret' ? item.metadata : item), `${item.kind} ${item.metadata.name}`);
    }
  });

  test('is not shown by delete, and so by no command', async () => {
    await r.must(`kubectl -n nosy patch secret a -p '{"stringData":{"hold":"yes"}}'`);
    await fails(`delete ${ONE}`, QUOTED);
    await succeeds(`delete ${ONE} --orphan -o json`);
    const due = [...allCommands()].flatMap(([name, { handler }]) =>
      handler && !EXEMPT.test(name) ? [`${name} succeeds`, `${name} fails`] : [],
    );
    expect(due.filter((outcome) => !covered.has(outcome))).toEqual([]);
  });
}
