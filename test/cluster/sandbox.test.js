import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, inject, test } from 'vitest';
import { ROOT, TRUEUP } from '../../scripts/support/tools.js';
import { findPrograms } from '../../src/sandbox/install.ts';
import { ok } from '../support/fixture.js';
import { configMap } from '../support/objects.js';
import { asText, run, scratchFolder } from '../support/process.js';

const SERVERS = ['etcd', 'kube-apiserver', 'kube-controller-manager'];
const executables = (write, folder, names, script = '') => {
  const root = write(Object.fromEntries(names.map((name) => [`${folder}/${name}`, `#!/bin/sh\n${script}`])));
  for (const name of names) chmodSync(join(root, folder, name), 0o755);
  return join(root, folder);
};

test('up, env, stop and down manage several control planes under one kubeconfig', async (context) => {
  const root = join(scratchFolder(context).folder, "it's here");
  const kubeconfig = join(root, 'kubeconfig.yaml');
  const trueup = (args, input) =>
    run(process.execPath, [TRUEUP, ...args.split(' ')], {
      input,
      env: { ...process.env, TRUEUP_SANDBOX_DIR: root, KUBECONFIG: kubeconfig },
    });
  context.onTestFinished(() => trueup('sandbox down'));
  expect((await trueup('sandbox env')).code).toBe(2);

  expect((await trueup('sandbox up one two')).all).toMatch(
    /one is up at https:\/\/127\.0\.0\.1:\d+\ntwo is up[^]*no container runs/,
  );
  expect(
    execFileSync('sh', ['-c', `${ok(await trueup('sandbox env'))} printf %s "$KUBECONFIG"`], { encoding: 'utf8' }),
  ).toBe(kubeconfig);
  expect(statSync(kubeconfig).mode & 0o077).toBe(0);
  ok(await trueup('apply -a app -f - --context two', asText(configMap('a'))));
  expect(ok(await trueup('list'))).toMatch(/^one .*\nNo apps/);

  ok(await trueup('sandbox stop two'));
  expect((await trueup('list --context two')).stderr).toContain('cannot reach');
  ok(await trueup('sandbox up two'));
  ok(await trueup('sandbox down one'));
  expect(ok(await trueup('list'))).toMatch(/^two [^]*default +app/);

  const { server } = JSON.parse(readFileSync(kubeconfig, 'utf8')).clusters[0].cluster;
  ok(await trueup('sandbox down'));
  expect(readdirSync(root)).toEqual([]);
  await expect(fetch(server)).rejects.toMatchObject({ cause: { code: 'ECONNREFUSED' } });
});

test('a program that fails to start is reported with its log, and leaves nothing', async (context) => {
  const { folder, write } = scratchFolder(context);
  const env = {
    ...inject('sandbox').env,
    TRUEUP_SANDBOX_DIR: join(folder, 'root'),
    KUBEBUILDER_ASSETS: executables(write, 'bin', SERVERS, 'echo out of luck'),
  };
  const { code, stderr } = await run(process.execPath, [TRUEUP, 'sandbox', 'up'], { env });
  expect([code, stderr, readdirSync(join(folder, 'root'))]).toEqual([
    2,
    expect.stringMatching(/etcd stopped while starting:\n\s+out of luck/),
    [],
  ]);
});

describe('finding the programs', () => {
  test('KUBEBUILDER_ASSETS comes before PATH, for each program', async (context) => {
    const { write } = scratchFolder(context);
    const env = {
      KUBEBUILDER_ASSETS: executables(write, 'assets', SERVERS.slice(0, 2)),
      PATH: executables(write, 'path', SERVERS),
    };
    const programs = await findPrograms({ env, log: () => {} });
    expect(SERVERS.map((name) => programs[name].split('/').at(-2))).toEqual(['assets', 'assets', 'path']);
  });

  /** Until the test ends. */
  function pretend({ onTestFinished }, machine) {
    for (const [name, value] of Object.entries(machine)) {
      const real = Object.getOwnPropertyDescriptor(process, name);
      Object.defineProperty(process, name, { value });
      onTestFinished(() => void Object.defineProperty(process, name, real));
    }
  }

  test.for([
    ['darwin', [], /brew install micromamba/],
    ['darwin', ['micromamba'], /micromamba search -c conda-forge kubernetes-server/],
    ['win32', ['micromamba'], /WSL/],
  ])('on %s with %j, a failure says what to do', async ([platform, programs, hint], context) => {
    const { folder, write } = scratchFolder(context);
    const env = { XDG_CACHE_HOME: folder, PATH: executables(write, 'path', programs, 'exit 1') };
    pretend(context, { platform });
    await expect(findPrograms({ env, log: () => {} })).rejects.toMatchObject({
      problems: [{ code: 'SandboxFailed', hint: expect.stringMatching(hint) }],
    });
  });

  test('on Linux for Arm, which conda-forge has no Kubernetes for, releases are downloaded', async (context) => {
    pretend(context, { platform: 'linux', arch: 'arm64' });
    const { env } = await releases(context);
    env.PATH += `:${executables(scratchFolder(context).write, 'conda', ['micromamba'], 'exit 1')}`;
    expect(readFileSync((await findPrograms({ env, log: () => {} })).kubectl, 'utf8')).toBe('kubectl');
  });

  async function releases(context, spoil = (files) => files) {
    const { folder, write } = scratchFolder(context);
    const architecture = process.arch === 'x64' ? 'amd64' : process.arch;
    const etcd = `etcd-v3.5.21-linux-${architecture}`;
    executables(write, etcd, ['etcd']);
    const archive = execFileSync('tar', ['-cz', etcd], { cwd: folder });
    const sum = (bytes) => createHash('sha256').update(bytes).digest('hex');
    const files = {
      '/k8s/stable-1.34.txt': 'v1.34.3\n',
      [`/etcd/v3.5.21/${etcd}.tar.gz`]: archive,
      '/etcd/v3.5.21/SHA256SUMS': `${sum('x')}  other.zip\n${sum(archive)}  ${etcd}.tar.gz\n`,
    };
    for (const name of ['kube-apiserver', 'kube-controller-manager', 'kubectl']) {
      const path = `/k8s/v1.34.3/bin/linux/${architecture}/${name}`;
      Object.assign(files, { [path]: name, [`${path}.sha256`]: sum(name) });
    }
    const served = spoil(files);
    const server = createServer(({ url }, response) => response.writeHead(url in served ? 200 : 404).end(served[url]));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    context.onTestFinished(() => void server.close());
    const base = `http://127.0.0.1:${server.address().port}`;
    const tools = executables(write, 'path', ['tar', 'gzip'], `PATH='${process.env.PATH}' exec "\${0##*/}" "$@"`);
    return {
      server,
      cache: join(folder, 'trueup'),
      env: {
        PATH: tools,
        XDG_CACHE_HOME: folder,
        TRUEUP_KUBERNETES_MIRROR: `${base}/k8s`,
        TRUEUP_ETCD_MIRROR: `${base}/etcd`,
      },
    };
  }

  test.runIf(process.platform === 'linux')('without conda, releases are downloaded, and kept', async (context) => {
    const { env, server, cache } = await releases(context);
    // Test files that run in parallel all ask at once.
    const [programs, ...others] = await Promise.all(
      [1, 2, 3].map(() => findPrograms({ env, version: '1.34', log: () => {} })),
    );
    expect(others).toEqual([programs, programs]);
    expect(readdirSync(cache)).toEqual(['kubernetes-1.34']);
    expect([readFileSync(programs['kube-apiserver'], 'utf8'), existsSync(programs.etcd)]).toEqual([
      'kube-apiserver',
      true,
    ]);
    server.close();
    expect(await findPrograms({ env, version: '1.34', log: () => {} })).toEqual(programs);
  });

  test.runIf(process.platform === 'linux').for(['kube-apiserver', '.tar.gz'])(
    'a download of %s that does not match its checksum is not kept',
    async (ending, context) => {
      const { env, cache } = await releases(context, (files) => ({
        ...files,
        [Object.keys(files).find((path) => path.endsWith(ending))]: 'tampered',
      }));
      await expect(findPrograms({ env, log: () => {} })).rejects.toThrow('does not match its published checksum');
      expect(
        readdirSync(cache, { recursive: true }).filter((path) => path.includes(ending) || path.endsWith('.complete')),
      ).toEqual([]);
    },
  );
});

test('the demo runs', async () => {
  // With the servers as users get them, and not the tests' lean ones.
  const env = { ...process.env, ...inject('originalEnv') };
  expect(ok(await run(process.execPath, [join(ROOT, 'scripts/demo.js')], { env }))).toMatch(
    /spec\.replicas: 3 → 2 \(set by kubectl\)[^]*1 pruned[^]*4 deleted/,
  );
});
