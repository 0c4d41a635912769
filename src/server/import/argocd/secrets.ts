// Finds the Secrets that Argo CD would use for an Application. Only their names are passed on. Pure.

import { tryParseJson } from '../../../objects/data/json.ts';
import { own, stringAt } from '../../../objects/data/values.ts';
import type { KubeObject } from '../../../objects/types.ts';
import type { Draft } from '../draft.ts';
import { dataIn, namespaceOf, type PeerObjects } from '../input.ts';

export const SECRET_TYPE = 'argocd.argoproj.io/secret-type';

const IN_CLUSTER = { server: 'https://kubernetes.default.svc', name: 'in-cluster' };
const LOGIN_KEYS = ['password', 'bearerToken', 'sshPrivateKey'];
const OTHER_KEYS = `githubAppPrivateKey gcpServiceAccountKey useAzureWorkloadIdentity tlsClientCertData insecure
  insecureIgnoreHostKey insecureOCIForceHttp enableLfs proxy`.split(/\s+/);

export type Destination = Readonly<Record<'server' | 'name' | 'namespace', string | undefined>>;

/** Those of the Application's own project come first, and those of other projects not at all. */
function secretsOf(type: string, { original }: Draft, objects: PeerObjects): KubeObject[] {
  const secrets = objects.ofKind('Secret').filter(({ metadata }) => metadata.labels?.[SECRET_TYPE] === type);
  const ofProject = (project: string | undefined) =>
    secrets.filter((one) => (dataIn(one, 'project') ?? '') === project);
  return [...ofProject(stringAt(original, 'spec.project')), ...ofProject('')];
}

export function convertDestination(draft: Draft, objects: PeerObjects): Destination {
  const field = draft.root.at('spec.destination');
  const [server, name, namespace] = ['server', 'name', 'namespace'].map((key) => field.at(key).text());
  const address = server?.replace(/\/+$/, '');
  const isMeant = (one: KubeObject): boolean =>
    address ? dataIn(one, 'server')?.replace(/\/+$/, '') === address : dataIn(one, 'name') === name;
  const secret = secretsOf('cluster', draft, objects).find(isMeant);
  const found = secret && { server: dataIn(secret, 'server'), name: dataIn(secret, 'name') };
  draft.spec.namespace = namespace;
  if ((address ?? found?.server ?? name) === IN_CLUSTER[address || found ? 'server' : 'name'])
    return { ...IN_CLUSTER, ...found, namespace };

  // Without any kubeConfig, the App would go to the server's own cluster.
  const secretRef = draft.refer(secret ?? draft.original, secret?.metadata.name ?? `${draft.name}-cluster`);
  draft.spec.kubeConfig = secretRef && { secretRef };
  draft.spec.namespace ??= 'default';
  const config = secret && tryParseJson(dataIn(secret, 'config') ?? '');
  if (!server && !name) draft.omit('it has no spec.destination');
  else if (!secret)
    field.remark(
      `is a cluster whose Secret was not found: put a kubeconfig in the Secret ${secretRef?.name}`,
      'suspend',
    );
  else if (own(config, 'execProviderConfig') ?? own(config, 'awsAuthConfig'))
    draft.require(`the Secret ${nameOf(secret)} logs in through a program, which an App may not run: give it a token`);
  return { server, name, ...found, namespace };
}

/** A repository's own Secret, or else the template with the longest URL that its URL starts with. */
export function credentialsFor(url: string, draft: Draft, objects: PeerObjects): { name: string } | undefined {
  const plain = (text = ''): string => text.toLowerCase().replace(/^(ssh|oci):\/\/|(\.git)?\/*$/g, '');
  const urlOf = (secret: KubeObject): string => plain(dataIn(secret, 'url'));
  const templates = secretsOf('repo-creds', draft, objects).sort((a, b) => urlOf(b).length - urlOf(a).length);
  const candidates = [
    secretsOf('repository', draft, objects).find((one) => urlOf(one) === plain(url)),
    templates.find((one) => urlOf(one) && plain(url).startsWith(urlOf(one))),
  ];
  for (const secret of candidates.filter((one) => one !== undefined)) {
    const has = (key: string): boolean => !['', 'false'].includes(dataIn(secret, key) ?? '');
    const others = OTHER_KEYS.filter(has);
    if (others.length > 0) draft.require(`an App does not use ${others.join(', ')} of the Secret ${nameOf(secret)}`);
    if (has('sshPrivateKey'))
      draft.require(
        `give the Secret ${nameOf(secret)} its sshPrivateKey as identity, and the host's key as known_hosts`,
      );
    if (LOGIN_KEYS.some(has)) return draft.refer(secret, secret.metadata.name);
  }
  return undefined;
}

const nameOf = (secret: KubeObject): string => `${namespaceOf(secret)}/${secret.metadata.name}`;
