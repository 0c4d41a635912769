// One repository with a folder for each app, served on loopback.

import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { serveRepositories } from '../../scripts/support/git-server.js';

/** In the order of `objectsOf`. */
export const KINDS = [
  { group: '/api/v1', plural: 'serviceaccounts' },
  { group: '/api/v1', plural: 'configmaps' },
  { group: '/api/v1', plural: 'services' },
  { group: '/apis/apps/v1', plural: 'deployments' },
];

export function objectsOf(name, revision) {
  const selector = { app: name };
  const object = (apiVersion, kind, rest) => ({
    apiVersion,
    kind,
    metadata: { name, labels: { ...selector, bench: 'true' } },
    ...rest,
  });
  const pod = { serviceAccountName: name, containers: [{ name: 'main', image: 'registry.example/app:1' }] };
  return [
    object('v1', 'ServiceAccount'),
    object('v1', 'ConfigMap', { data: { revision } }),
    object('v1', 'Service', { spec: { selector, ports: [{ port: 80 }] } }),
    object('apps/v1', 'Deployment', {
      spec: {
        replicas: 0,
        selector: { matchLabels: selector },
        template: { metadata: { labels: selector }, spec: pod },
      },
    }),
  ];
}

export async function appRepository(parent, apps) {
  const folder = join(parent, 'apps');
  const git = (...args) =>
    execFileSync('git', ['-c', 'user.name=bench', '-c', 'user.email=bench@example.com', ...args], { cwd: folder });
  const write = (name, revision) => {
    mkdirSync(join(folder, name), { recursive: true });
    writeFileSync(
      join(folder, name, 'app.yaml'),
      objectsOf(name, revision)
        .map((object) => JSON.stringify(object))
        .join('\n---\n'),
    );
  };
  for (const { name } of apps) write(name, 'first');
  git('init', '--quiet', '--initial-branch=main');
  git('add', '.');
  git('-c', 'gc.auto=0', 'commit', '--quiet', '--message=first');
  // As a forge keeps it.
  git('repack', '-adq');
  const { url, close } = await serveRepositories(parent);
  return {
    url: `${url}/apps/.git`,
    close,
    commit(name, revision) {
      write(name, revision);
      git('commit', '--quiet', `--message=${revision}`, name);
    },
  };
}
