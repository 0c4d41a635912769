// The manifests that run one app's sync inside its cluster.

import { sortedUnique } from '../../base/collections.ts';
import { failOn, TrueupError, type Problem } from '../../base/errors.ts';
import {
  newDigestKey,
  prepare,
  readMarks,
  render,
  resolveHooks,
  resolveObjects,
  type App,
} from '../../engine/index.ts';
import type { Discovery } from '../../kube/discovery.ts';
import { CRD } from '../../objects/identity.ts';
import { holdsSecrets } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { toYaml } from '../../objects/yaml/write.ts';
import { manifestsFor, type Installation } from '../../runtime/index.ts';
import type { KeyFile } from '../../sources/index.ts';
import type { SyncOptions } from '../options.ts';
import type { RenderedSource } from '../source/watcher.ts';
import { hasRbacObjects, rulesFor } from './rbac.ts';

export interface SyncInstallOptions extends SyncOptions {
  readonly image?: string | undefined;
  /** The Secret that holds the repository's credentials. */
  readonly gitSecret?: string | undefined;
  /**
   * The Pod's command line. `sourceFolder` is where the rendered objects are mounted, unless they come from git, and
   * `keyFiles` are where the keys of its signers are.
   */
  readonly argsFor: (app: App, sourceFolder: string | undefined, keyFiles: readonly string[]) => string[];
}

interface SyncInstallation extends Pick<RenderedSource, 'namespaces' | 'paramsReads'> {
  readonly app: App;
  readonly objects: readonly object[];
  readonly discovery: Discovery;
  readonly options: SyncInstallOptions;
  readonly readsGit: boolean;
  /** The keys that must have signed what comes from git. */
  readonly keys: readonly KeyFile[];
  readonly warn: (warning: Problem) => void;
}

const [SOURCE_FOLDER, GIT_FOLDER, KEYS_FOLDER] = ['/etc/trueup/source', '/etc/trueup/git', '/etc/trueup/keys'];
const MAX_CONFIG_MAP_BYTES = 1000 * 1000;

export function syncManifests(installation: SyncInstallation): KubeObject[] {
  const { app, objects, discovery, options, readsGit, keys, warn } = installation;
  const input = prepare(objects);
  const marked = readMarks(input.objects);
  const context = { app, discovery, parent: undefined, digestKey: newDigestKey(), toleratesMissingKinds: false };
  const placed = resolveObjects(marked.members, context);
  const otherDefinitions = [...placed.desired.values()].filter(({ kind }) => kind === CRD);
  const { hooks, problems } = resolveHooks(marked.hooks, { ...context, otherDefinitions });
  failOn([...input.problems, ...placed.problems, ...problems]);
  if (objects.length === 0) throw new TrueupError({ code: 'EmptySource', message: 'the source holds no objects' });
  const desired = [...placed.desired.values()];
  const run = hooks.filter(
    ({ events, desired: { resource } }) => resource.plural && events.some((event) => event !== 'test'),
  );
  const hookObjects = options.policy.hooks === 'skip' ? [] : run.map((hook) => hook.desired);
  if (hasRbacObjects([...desired, ...hookObjects]))
    warn({
      code: 'PrivilegeEscalation',
      message: 'the app has roles or bindings, so whoever can change its source can grant any right through them',
    });

  const paramsRules = ((readsGit && installation.paramsReads) || []).map(({ resource, namespace, name }) => ({
    resource,
    namespace,
    name,
    verbs: ['get'],
  }));
  const name = `trueup-sync-${app.name}`.slice(0, 63).replace(/-$/, '');
  const source = readsGit ? gitAccess(installation, `${name}-keys`) : mountedSource(installation, `${name}-source`);
  // The Roles need their Namespaces before the sync can run. The sync then adopts those that the app declares.
  const namespaces = sortedUnique(
    desired.flatMap(({ kind, ref }) => (kind === 'Namespace' ? ref.name : [])),
    options.policy.createNamespace ? [app.namespace, ...(installation.namespaces ?? [])] : [],
  ).filter((namespace) => namespace === app.namespace || desired.some(({ ref }) => ref.namespace === namespace));
  if (namespaces.length > 0)
    warn({
      code: 'IncludesNamespace',
      message: `this includes the app's own Namespace ${namespaces.join(', ')}, so \`kubectl delete -f\` on it would delete the app`,
      hint: `to stop the sync, delete the Deployment ${name}`,
    });
  return [
    ...namespaces.map((namespace) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } })),
    ...source.objects,
    ...manifestsFor({
      ...source,
      name,
      namespace: app.namespace,
      image: options.image,
      args: options.argsFor(
        app,
        readsGit ? undefined : SOURCE_FOLDER,
        keys.map((_, index) => `${KEYS_FOLDER}/${keyName(index)}`),
      ),
      rules: [...rulesFor(app, desired, options, hookObjects), ...paramsRules],
    }),
  ];
}

type Mounting = Pick<Installation, 'volumes' | 'env'>;

const keyName = (index: number): string => `keys-${index + 1}`;

/** The repository's login comes from a Secret, and the public keys of its signers go in a ConfigMap. */
function gitAccess(
  { app: { namespace }, options, keys }: SyncInstallation,
  name: string,
): Mounting & { objects: KubeObject[] } {
  const login = gitLogin(options.gitSecret);
  if (keys.length === 0) return { objects: [], ...login };
  const entries = (valueOf: (key: KeyFile) => string | undefined): object | undefined => {
    const some = keys.map((key, index) => [keyName(index), valueOf(key)] as const).filter(([, value]) => value);
    return some.length > 0 ? Object.fromEntries(some) : undefined;
  };
  const [data, binaryData] = [entries(({ text }) => text), entries(({ bytes }) => bytes?.toString('base64'))];
  return {
    ...login,
    objects: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace }, data, binaryData }],
    volumes: [...(login.volumes ?? []), { mountPath: KEYS_FOLDER, volume: { name: 'keys', configMap: { name } } }],
  };
}

function gitLogin(secretName: string | undefined): Mounting {
  if (!secretName) return {};
  return {
    volumes: [{ mountPath: GIT_FOLDER, volume: { name: 'git', secret: { secretName, defaultMode: 0o440 } } }],
    env: {
      GIT_SSH_COMMAND: `ssh -i ${GIT_FOLDER}/identity -o UserKnownHostsFile=${GIT_FOLDER}/known_hosts -o StrictHostKeyChecking=yes`,
      GIT_CONFIG_COUNT: '1',
      GIT_CONFIG_KEY_0: 'credential.helper',
      GIT_CONFIG_VALUE_0: `!f() { printf 'username=%s\\npassword=%s\\n' "\`cat ${GIT_FOLDER}/username\`" "\`cat ${GIT_FOLDER}/password\`"; }; f`,
    },
  };
}

/** The rendered objects go in a ConfigMap, unless that would print a Secret. */
function mountedSource(
  { app: { namespace }, objects, warn }: SyncInstallation,
  name: string,
): Mounting & { objects: KubeObject[] } {
  const rendered = render(objects as KubeObject[]);
  const text = toYaml(rendered);
  const fits = Buffer.byteLength(text) <= MAX_CONFIG_MAP_BYTES;
  if (fits && !rendered.some(holdsSecrets)) {
    return {
      objects: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace }, data: { 'app.yaml': text } }],
      volumes: [{ mountPath: SOURCE_FOLDER, volume: { name: 'source', configMap: { name } } }],
    };
  }
  warn(
    fits
      ? {
          code: 'SourceOmitted',
          message: `the source has Secrets, so it is left out; the Pod reads it from the Secret ${name}`,
          hint: `trueup render … | kubectl create secret generic ${name} -n ${namespace} --from-file=app.yaml=/dev/stdin`,
        }
      : {
          code: 'SourceTooLarge',
          message: 'the source is too large for a ConfigMap, so it is left out',
          hint: `sync from git, or mount it at ${SOURCE_FOLDER}`,
        },
  );
  return {
    objects: [],
    volumes: [{ mountPath: SOURCE_FOLDER, volume: { name: 'source', secret: { secretName: name } } }],
  };
}
