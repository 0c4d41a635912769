// Argo CD's controller and repository server as a peer, at their defaults.

import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const APPLICATIONS = '/apis/argoproj.io/v1alpha1/namespaces/argocd/applications';
/** Fixed ports are safe in a network namespace of our own. */
const [REDIS, REPOSITORIES, COMMITS] = [6379, 8081, 8086].map((port) => `127.0.0.1:${port}`);

export async function argoCd(programs, { sandbox, client, processes, url }) {
  const metadata = (name) => ({ name, labels: { 'app.kubernetes.io/part-of': 'argocd' } });
  // With no schema, the API server has less to do for Argo CD than in a real installation.
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  for (const kind of ['Application', 'AppProject']) {
    const plural = `${kind.toLowerCase()}s`;
    const versions = [{ name: 'v1alpha1', served: true, storage: true, schema }];
    const spec = { group: 'argoproj.io', scope: 'Namespaced', names: { kind, plural }, versions };
    await client.send('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
      metadata: { name: `${plural}.argoproj.io` },
      spec,
    });
  }
  await client.send('POST', '/api/v1/namespaces', { metadata: metadata('argocd') });
  await client.send('POST', '/api/v1/namespaces/argocd/configmaps', { metadata: metadata('argocd-cm') });
  await client.send('POST', '/api/v1/namespaces/argocd/secrets', {
    metadata: metadata('argocd-secret'),
    stringData: { 'server.secretkey': 'bench' },
  });
  await sleep(2000);
  const object = (kind, name, spec) => ({ apiVersion: 'argoproj.io/v1alpha1', kind, metadata: metadata(name), spec });
  const anything = { sourceRepos: ['*'], destinations: [{ server: '*', namespace: '*' }] };
  await client.send('POST', APPLICATIONS.replace(/\w+$/, 'appprojects'), object('AppProject', 'default', anything));

  const component = (name, args) =>
    processes.start(join(programs, 'argocd'), [`--redis=${REDIS}`, ...args], {
      ARGOCD_BINARY_NAME: `argocd-${name}`,
      ARGOCD_FAKE_IN_CLUSTER: 'true',
      ARGOCD_GPG_ENABLED: 'false',
      ARGOCD_ASK_PASS_SOCK: join(sandbox.folder, 'askpass.sock'),
    });
  processes.start(join(programs, 'redis-server'), ['--bind', '127.0.0.1', '--save', '']);
  component('repo-server', ['--address=127.0.0.1', '--metrics-address=127.0.0.1', '--disable-tls']);
  const servers = [`--repo-server=${REPOSITORIES}`, '--repo-server-plaintext', `--commit-server=${COMMITS}`];
  component('application-controller', [`--kubeconfig=${sandbox.kubeconfig}`, '--namespace=argocd', ...servers]);
  await sleep(8000);

  return {
    create: ({ name, namespace }) =>
      client.send(
        'POST',
        APPLICATIONS,
        object('Application', name, {
          project: 'default',
          source: { repoURL: url, targetRevision: 'main', path: name },
          destination: { server: 'https://kubernetes.default.svc', namespace },
          syncPolicy: { automated: { prune: true, selfHeal: true } },
        }),
      ),
    refresh: ({ name }) =>
      client.send('PATCH', `${APPLICATIONS}/${name}`, {
        metadata: { annotations: { 'argocd.argoproj.io/refresh': 'normal' } },
      }),
  };
}
