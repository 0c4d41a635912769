// Runs an image as a kubelet would run a Pod of `trueup install`, with no container engine. buildah unpacks the image,
// and bubblewrap confines the process. The Pod shares this machine's loopback, and has no seccomp profile.

import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inject } from 'vitest';
import { run } from '../support/process.js';
import { startService } from '../support/service.js';

export const buildah = (...args) => execFileSync('buildah', args, { encoding: 'utf8', stdio: 'pipe' }).trim();

/** `name` is whatever `buildah from` takes. */
export function unpack(name) {
  const container = buildah('from', '--quiet', '--pull-never', name);
  const { OCIv1, FromImageID } = JSON.parse(buildah('inspect', container));
  return {
    ...OCIv1.config,
    id: FromImageID,
    root: buildah('mount', container),
    remove: () => buildah('rm', container),
  };
}

/** Like `run`. The root is read-only, and so is each of `mounts`, which maps paths inside to folders, but for /tmp. */
export function runIn(image, command, { user = image.User, env = [], mounts = {}, cwd = image.WorkingDir || '/' }) {
  const [uid, gid] = user.split(':');
  for (const path of Object.keys(mounts)) mkdirSync(join(image.root, path), { recursive: true });
  const confining = [
    ['--ro-bind', image.root, '/', '--proc', '/proc', '--dev', '/dev', '--chdir', cwd],
    Object.entries(mounts).map(([path, folder]) => [path === '/tmp' ? '--bind' : '--ro-bind', folder, path]),
    ['--unshare-pid', '--unshare-ipc', '--as-pid-1', '--clearenv'],
    [...image.Env, ...env].map((variable) => ['--setenv', ...variable.split(/=(.*)/s, 2)]),
    // Only for setpriv, which gives them up.
    ['SETUID', 'SETGID', 'SETPCAP'].map((capability) => ['--cap-add', `CAP_${capability}`]),
    ['setpriv', `--reuid=${uid}`, `--regid=${gid}`, '--clear-groups', '--no-new-privs', '--pdeathsig=KILL'],
    ['--inh-caps=-all', '--ambient-caps=-all', '--bounding-set=-all'],
  ];
  const running = run('bwrap', [...confining.flat(2), ...command]);
  // A signal is for the container's first process, and bubblewrap would not pass it on.
  const { child } = running;
  child.kill = (signal) => {
    const isRunning = child.exitCode === null && child.signalCode === null;
    const first = isRunning && Number(readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, 'utf8'));
    if (first) process.kill(first, signal);
  };
  return running;
}

/** A volume's folder, which belongs to root and the Pod's `fsGroup`. */
export function volume(t, files = {}, { mode = 0o644, group = 0 } = {}) {
  const folder = mkdtempSync(join(t.folder, '.volume-'));
  chmodSync(folder, 0o777);
  for (const [name, content] of Object.entries(files)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode });
    chownSync(path, 0, group);
  }
  return folder;
}

async function filesOf(t, { configMap, secret }, namespace) {
  if (secret) {
    const { data } = await t.get('Secret', secret.secretName, namespace);
    return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64')]));
  }
  if (!configMap) return {};
  const { data } = await t.get('ConfigMap', configMap.name, namespace);
  return configMap.items ? Object.fromEntries(configMap.items.map(({ key, path }) => [path, data[key]])) : data;
}

/** Applies what `trueup install` has printed, and starts its Deployment's Pod, with its probes on loopback. */
export async function startPod(context, t, image, printed) {
  const { items } = JSON.parse(printed);
  const { metadata, spec } = items.find(({ kind }) => kind === 'Deployment');
  const { namespace } = metadata;
  await t.kubectl('apply --server-side -f - -n', namespace, items);
  const { serviceAccountName, securityContext, volumes, containers } = spec.template.spec;
  const [{ args, env, volumeMounts }] = containers;

  const account = {
    token: await t.kubectl('create token', serviceAccountName, '-n', namespace),
    'ca.crt': Buffer.from(t.config.clusters[0].cluster['certificate-authority-data'], 'base64'),
    namespace,
  };
  const mounts = { '/run/secrets/kubernetes.io/serviceaccount': volume(t, account) };
  for (const { name, mountPath } of volumeMounts) {
    const source = volumes.find((each) => each.name === name);
    const ownership = { mode: source.secret?.defaultMode, group: securityContext.fsGroup };
    mounts[mountPath] = volume(t, await filesOf(t, source, namespace), ownership);
  }
  const options = {
    user: `${securityContext.runAsUser}:${securityContext.runAsGroup}`,
    mounts,
    env: [
      'KUBERNETES_SERVICE_HOST=127.0.0.1',
      `KUBERNETES_SERVICE_PORT=${inject('sandbox').port}`,
      ...env.map(({ name, value }) => `${name}=${value}`),
    ],
  };
  const command = [...image.Entrypoint, ...args.filter((arg) => !/^--(metrics-)?listen=/.test(arg))];
  const trueup = ([listen]) => runIn(image, [...command, ...listen.split(' ')], options);
  return startService(context, { trueup }, []);
}
