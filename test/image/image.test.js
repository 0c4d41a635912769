// The built image, under the restrictions of the manifests that `trueup install` prints.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import own from '../../package.json' with { type: 'json' };
import { ROOT } from '../../scripts/support/tools.js';
import { decoded, fixture, ok } from '../support/fixture.js';
import { gitServer, repository, sshKey } from '../support/git.js';
import { configMap, secret } from '../support/objects.js';
import { eventually, run } from '../support/process.js';
import { blocksOf } from '../support/reader.js';
import { encrypter } from '../support/sops.js';
import { buildah, runIn, startPod, unpack, volume } from './container.js';

if (process.platform !== 'linux' || process.getuid() !== 0)
  throw new Error('The image is checked on Linux, as root, with buildah, bubblewrap and sshd.');

const image = unpack(process.env.TRUEUP_IMAGE || `trueup:${own.version}`);
afterAll(image.remove);

const install = async (t, ...args) => ok(await t.trueup(['install', ...args, '-o json']));
const shell = (t, script) => runIn(image, ['sh', '-c', script], { mounts: { '/tmp': volume(t) } });

/** A project with a component of every kind, and the object that each of them gives. */
function everySource(t) {
  const named = (name) => JSON.stringify(configMap(name));
  const components = ['plain.yaml', 'chart', 'overlay', 'code.jsonnet', 'module.ts', 'login.sops.yaml'];
  const login = encrypter(t)('apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {a: b}\n', 'yaml');
  return {
    'trueup.yaml': {
      apiVersion: 'trueup.dev/v1',
      kind: 'Project',
      name: 'app',
      components: Object.fromEntries(components.map((path) => [path.split('.')[0], { path }])),
    },
    'plain.yaml': named('plain'),
    'chart/Chart.yaml': { apiVersion: 'v2', name: 'chart', version: '1.0.0' },
    'chart/templates/a.yaml': named('{{ .Chart.Name }}'),
    // Kustomize reads a decrypted file through a named pipe.
    'overlay/kustomization.yaml': { resources: ['a.yaml', 'b.sops.yaml'], namePrefix: 'overlay-' },
    'overlay/a.yaml': named('a'),
    'overlay/b.sops.yaml': login,
    'code.jsonnet': `${named('x')} + { metadata: { name: std.native('regexSubst')('x', 'x', 'jsonnet') } }`,
    'module.ts': `const object: object = ${named('module')};\nexport default object;\n`,
    'login.sops.yaml': login,
  };
}

/** Serves one repository to the holder of `identity`. Resolves to its URL, and the files that a client needs. */
async function sshServer(context, t, repo) {
  const [host, client] = [await sshKey(t, 'host'), await sshKey(t, 'identity')];
  const settings = [
    `HostKey=${join(t.folder, 'host')}`,
    `AuthorizedKeysFile=${client.file}`,
    `ForceCommand=git upload-pack ${repo.folder}`,
    'AuthenticationMethods=publickey',
    'DisableForwarding=yes',
    'StrictModes=no',
    'UsePAM=yes',
  ];
  mkdirSync('/run/sshd', { recursive: true });
  const server = createServer({ pauseOnConnect: true }, (socket) => {
    const args = ['-i', '-f', '/dev/null', ...settings.flatMap((setting) => ['-o', setting])];
    spawn('/usr/sbin/sshd', args, { stdio: [socket, socket, 'ignore'] }).on('close', () => socket.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.onTestFinished(() => void server.close());
  const { port } = server.address();
  const login = {
    identity: readFileSync(join(t.folder, 'identity'), 'utf8'),
    known_hosts: `[127.0.0.1]:${port} ${readFileSync(host.file, 'utf8')}`,
  };
  return { url: `ssh://root@127.0.0.1:${port}/repository`, login };
}

test('it is the image that the manifests name, and its user can write only to /tmp', async (context) => {
  const t = await fixture(context);
  const { items } = JSON.parse(await install(t, 'server'));
  const { securityContext, containers } = items.find(({ kind }) => kind === 'Deployment').spec.template.spec;
  expect(image.User).toBe(`${securityContext.runAsUser}:${securityContext.runAsGroup}`);
  expect(containers[0].image).toBe(`trueup:${ok(await shell(t, 'trueup --version')).trim()}`);

  expect(ok(await shell(t, 'id -un; grep CapEff /proc/self/status; touch ~/a'))).toMatch(/^node\nCapEff:\s0+\n$/);
  expect((await shell(t, 'touch /home/node/a')).stderr).toContain('Read-only file system');
  // Even on a file system that can be written, the user cannot replace a program.
  expect(ok(await shell(t, 'find /opt/trueup /usr/local/bin ! -type l \\( ! -user 0 -o -perm /022 \\)'))).toBe('');
});

test('it has the releases that the manual names', async (context) => {
  const t = await fixture(context);
  const page = readFileSync(join(ROOT, 'docs/reference/image.md'), 'utf8');
  const rows = [...page.matchAll(/^\| `(\w+)`[^|]*\| ([\d.]+) /gm)];
  expect(rows.map(([, name]) => name)).toEqual(
    expect.arrayContaining('git ssh helm kustomize sops jsonnet'.split(' ')),
  );
  const asking = { helm: 'version', kustomize: 'version', sops: '--version --disable-version-check', ssh: '-V' };
  for (const [, name, version] of rows)
    expect((await shell(t, `${name} ${asking[name] ?? '--version'}`)).all, name).toContain(version);
});

test('the server deploys every kind of source, from a signed commit that it fetches by SSH', async (context) => {
  const t = await fixture(context);
  const [repo, signer] = [await repository(t), await sshKey(t, 'signer')];
  await repo.commit(everySource(t));
  await repo.git(...signer.signing, 'commit', '--amend', '--no-edit', '-S');
  const { url, login } = await sshServer(context, t, repo);
  const printed = await install(t, 'server --allow-source-host 127.0.0.1 --allow-code', t.ns);
  const server = await startPod(context, t, image, printed);
  await server.ready();

  await t.kubectl('create serviceaccount deployer');
  await t.kubectl(`create rolebinding deployer --clusterrole cluster-admin --serviceaccount ${t.ns}:deployer`);
  const spec = {
    source: {
      git: { url, ref: 'main', verify: { secretRef: { name: 'signers' } } },
      secretRef: { name: 'git' },
    },
    decryption: { secretRef: { name: 'age' } },
    serviceAccountName: 'deployer',
  };
  await t.kubectl('create -f -', [
    secret('git', login),
    secret('signers', { key: readFileSync(signer.file, 'utf8') }),
    secret('age', { key: readFileSync(t.env.SOPS_AGE_KEY_FILE, 'utf8') }),
    { apiVersion: 'trueup.dev/v1', kind: 'App', metadata: { name: 'app' }, spec },
  ]);
  const isSettled = ({ type, status }) => ['Ready', 'Stalled'].includes(type) && status === 'True';
  const settled = await eventually(async () => (await t.get('App', 'app')).status?.conditions?.find(isSettled));
  expect(settled.reason, settled.message).toBe('Deployed');
  expect((await t.list('ConfigMap')).map(({ metadata }) => metadata.name)).toEqual(
    expect.arrayContaining(['plain', 'chart', 'overlay-a', 'jsonnet', 'module']),
  );
  for (const name of ['login', 'overlay-login']) expect(decoded(await t.get('Secret', name))).toEqual({ a: 'b' });
  await server.stop();
});

test.for(['SSH', 'HTTP'])('a sync follows a repository by %s, with its mounted login', async (protocol, context) => {
  const t = await fixture(context);
  const repo = await repository(t);
  t.env.GNUPGHOME = t.folder;
  const gpg = async (...args) => ok(await run('gpg', ['--batch', ...args], { env: t.env }));
  context.onTestFinished(() => run('gpgconf', ['--kill', 'gpg-agent'], { env: t.env }));
  await gpg('--passphrase', '', '--quick-generate-key', 'test <test@example.com>', 'ed25519');
  t.write({ 'signer.asc': await gpg('--export', '--armor') });
  const push = async (colour) => {
    await repo.commit({ 'a.yaml': configMap('a', { colour }) });
    await repo.git('commit', '--amend', '--no-edit', '-S');
  };
  await push('red');

  const site = await gitServer(context, t.folder);
  const { url, login } =
    protocol === 'SSH'
      ? await sshServer(context, t, repo)
      : { url: `${site.url}/repository/.git`, login: { username: 'me', password: 'secret' } };
  await t.kubectl('create -f -', secret('git', login));
  const flags = '--ref main --interval 1s --git-secret git --signed-by signer.asc';
  const printed = await install(t, 'sync -a app -n', t.ns, '--git', repo.folder, flags);
  site.intercept = ({ headers }, response) =>
    headers.authorization !== `Basic ${btoa('me:secret')}` &&
    response.writeHead(401, { 'www-authenticate': 'Basic' }).end();
  // In the Pod, the repository has its address on the network.
  const sync = await startPod(context, t, image, printed.replaceAll(repo.folder, url));
  await sync.ready();
  await push('green');
  await eventually(async () => (await t.get('ConfigMap', 'a')).data.colour === 'green');
  await sync.stop();
});

test("an operator's image, from the manual's three lines, brings the operator's packages", async (context) => {
  const t = await fixture(context);
  const [dockerfile] = blocksOf('docs/reference/image.md', 'dockerfile');
  expect(dockerfile.trim().split('\n')).toHaveLength(3);
  const example = readFileSync(join(ROOT, 'examples/operator/website.ts'), 'utf8');
  t.write({
    'operator/Dockerfile': dockerfile.replace(/^FROM \S+/, `FROM ${image.id}`),
    'operator/operator.ts': `import port from 'port';\n${example.replace('port: 80', 'port').replace('example.com', t.group)}`,
    'operator/node_modules/port/index.js': 'module.exports = 8443;\n',
  });
  // As `npm ci` leaves a package that has trueup among its dependencies.
  const packages = join(t.folder, 'operator/node_modules');
  cpSync(join(image.root, 'opt/trueup/node_modules'), packages, { recursive: true, verbatimSymlinks: true });
  for (const name of ['dist', 'package.json'])
    cpSync(join(image.root, 'opt/trueup', name), join(packages, 'trueup', name), { recursive: true });
  const id = buildah('build', '--quiet', '--isolation=chroot', '--pull-never', join(t.folder, 'operator'));
  const built = unpack(id);
  context.onTestFinished(() => void (built.remove(), buildah('rmi', id)));

  // With no arguments it gets as far as looking for its cluster.
  const alone = await runIn(built, [...built.Entrypoint, ...built.Cmd], { mounts: { '/tmp': volume(t) } });
  expect(alone.stderr).toContain('no cluster is configured');

  const operator = await startPod(context, t, built, await install(t, 'controller -f operator/operator.ts -n', t.ns));
  await operator.ready();
  const blog = { apiVersion: `${t.group}/v1`, kind: 'Website', metadata: { name: 'blog' }, spec: { image: 'blog' } };
  await t.kubectl('create -f -', blog);
  expect((await eventually(() => t.get('Service', 'blog'))).spec.ports[0].port).toBe(8443);
  await operator.stop();
});

test('the hub starts', async (context) => {
  const t = await fixture(context);
  const hub = await startPod(context, t, image, await install(t, 'hub'));
  await hub.ready();
  await hub.stop();
});
