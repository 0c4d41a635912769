// A Tanka environment: its spec, from spec.json or inline, and what the spec adds to each object.

import { createHash } from 'node:crypto';
import { dirname, join, relative, resolve } from 'node:path';
import { attempt, TrueupError } from '../../../base/errors.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { at, isMap, listAt, mapAt, omit, own, stringAt, type JsonObject } from '../../../objects/data/values.ts';
import { parseDocuments } from '../../../objects/yaml/documents.ts';
import type { SourceContext } from '../../context.ts';
import { readIfFile, textOf } from '../../files.ts';
import type { Inputs } from '../../inputs.ts';
import { loadNested } from '../load-nested.ts';
import { findNested } from '../nested.ts';

type Evaluated = (script: (main: string) => string, flags: readonly string[]) => Promise<unknown>;

const NOT_INLINE = 'error "tk.env is only for an environment that has a spec.json"';
/** Tanka's own list. The engine takes the namespace off any other kind that has none. */
const CLUSTER_SCOPED = new Set(
  `APIService CertificateSigningRequest ClusterRole ClusterRoleBinding ComponentStatus CSIDriver CSINode
  CustomResourceDefinition MutatingWebhookConfiguration Namespace Node NodeMetrics PersistentVolume PodSecurityPolicy
  PriorityClass RuntimeClass StorageClass ValidatingWebhookConfiguration VolumeAttachment`.split(/\s+/),
);

/** `root` is the folder of the jsonnetfile.json. */
export async function environmentObjects(
  { file, inputs }: { file: string; inputs: Inputs },
  root: string,
  evaluated: Evaluated,
  context: SourceContext,
): Promise<object[]> {
  const specFile = join(dirname(file), 'spec.json');
  const place = { namespace: relative(root, resolve(file)) };
  const bytes = readIfFile(specFile);
  let environment: JsonObject;
  if (bytes) {
    const written = parseDocuments(textOf(bytes, specFile, true), specFile, { repeatedKeys: 'last-wins' })[0]?.value;
    inputs.note({ file: specFile, isEmpty: false });
    environment = completed(written, { ...place, name: relative(root, dirname(resolve(file))) || '.' }, specFile);
    environment.data = await evaluated(String, flagsFor(stringifyJson(omit(environment, ['data']))));
  } else {
    const name = at(context.params, 'tanka.environment') as string | number | undefined;
    const value = await evaluated((main) => (name ? onlyDataOf(String(name), main) : main), flagsFor(NOT_INLINE));
    const found = loadNested(findNested(value, file), context);
    // A library of Tanka's may be used with no environment.
    if (!name && !found.some(isEnvironment)) return found;
    environment = completed(chosen(found.filter(isEnvironment), String(name ?? ''), file), place, file);
  }
  await checkCluster(environment, bytes ? specFile : file, context);
  const objects = loadNested(findNested(environment.data, file), context);
  if (objects.some(isEnvironment)) throw invalid(file, 'has an inline environment inside an environment');
  const label = at(environment, 'spec.injectLabels') ? { 'tanka.dev/environment': labelOf(environment, file) } : {};
  for (const object of objects) addDefaults(object, mapAt(environment, 'spec'), label);
  return objects;
}

function flagsFor(environment: string): string[] {
  return ['--ext-code', `tanka.dev/environment=${environment}`];
}

function isEnvironment(object: object): boolean {
  return own(object, 'kind') === 'Environment' && String(own(object, 'apiVersion')).startsWith('tanka.dev/');
}

/** Jsonnet that hides the data of the environments whose names lack `name`, so that it is not computed. */
function onlyDataOf(name: string, main: string): string {
  return `local only(value) =
    if std.isArray(value) then std.map(only, value)
    else if !std.isObject(value) then value
    else if !std.objectHas(value, 'kind') then { [key]: only(value[key]) for key in std.objectFields(value) }
    else if value.kind != 'Environment' || std.member(value.metadata.name, ${JSON.stringify(name)}) then value
    else value { data:: super.data };
  only(${main})`;
}

/** As in Tanka, a part of a name will do if only one environment has it. */
function chosen(environments: readonly object[], name: string, file: string): object {
  const nameOf = (environment: object): string => stringAt(environment, 'metadata.name') ?? '';
  const exact = environments.filter((one) => name && nameOf(one) === name);
  const [first, second] = exact.length > 0 ? exact : environments.filter((one) => nameOf(one).includes(name));
  if (first && !second) return first;
  throw new TrueupError({
    code: 'InvalidSource',
    file,
    message: `has ${first ? 'several environments' : 'no environment'}${name && ` called ${name}`}`,
    hint: `set the parameter tanka.environment to one of: ${environments.map(nameOf).sort().join(', ')}`,
  });
}

/** With the defaults that Tanka shows in `tk.env`, and the fields of its first format in their present places. */
function completed(written: unknown, metadata: JsonObject, file: string): JsonObject {
  if (!isMap(written) || !isMap(written.spec ?? {}))
    throw invalid(file, 'is not a Tanka environment: it must be one JSON object, with no comments');
  const {
    spec: given,
    server,
    team,
  } = { ...written, spec: mapAt(written, 'spec') } as JsonObject & { spec: JsonObject };
  const [namespace, apiServer] = [given.namespace ?? 'default', given.apiServer || server];
  if (typeof namespace !== 'string' || typeof (apiServer ?? '') !== 'string')
    throw invalid(file, 'spec.namespace and spec.apiServer must be strings');
  const labels = { ...(team !== undefined && { team }), ...mapAt(written, 'metadata.labels') };
  return {
    apiVersion: 'tanka.dev/v1alpha1',
    kind: 'Environment',
    metadata: { name: at(written, 'metadata.name'), ...metadata, ...(Object.keys(labels).length > 0 && { labels }) },
    spec: {
      resourceDefaults: {},
      expectVersions: {},
      ...given,
      namespace,
      apiServer: typeof apiServer === 'string' && apiServer ? withScheme(apiServer) : undefined,
    },
    data: written.data,
  };
}

function withScheme(server: string): string {
  return server.includes('://') ? server : `https://${server}`;
}

/** Tanka picks the context by the spec. We go where the user says, so the spec guards against the wrong cluster. */
async function checkCluster(environment: JsonObject, file: string, context: SourceContext): Promise<void> {
  const pinned = stringAt(context.params, 'tanka.apiServer') ?? stringAt(environment, 'spec.apiServer');
  const names = listAt(environment, 'spec.contextNames').map(String);
  const isOnlyShown = context.showsHook !== undefined;
  const cluster = !isOnlyShown && (pinned || names.length > 0) ? await context.cluster?.() : undefined;
  const server = cluster && new URL(cluster.server);
  // A Pod knows its own cluster by another address than people do.
  if (!server || server.hostname.replace(/^\[|\]$/g, '') === context.env.KUBERNETES_SERVICE_HOST) return;
  if (pinned && !leadsTo(withScheme(pinned), server))
    throw new TrueupError({
      code: 'WrongCluster',
      file,
      message: `the environment is for ${pinned}, but the context ${cluster.context} leads to ${cluster.server}`,
      hint: 'choose its context; or if this is intended, set the parameter tanka.apiServer to this address',
    });
  if (!pinned && !names.some((name) => attempt(() => new RegExp(`^${name}$`).test(cluster.context)))) {
    const message = `the environment is for the context ${names.join(' or ')}, but this is ${cluster.context}`;
    context.onWarning?.({ code: 'SuspiciousSource', file, message });
  }
}

/** As in Tanka, the address may leave out the port and the path. */
function leadsTo(address: string, server: URL): boolean {
  const href = attempt(() => new URL(address).href.replace(/\/+$/, ''));
  const hasPort = /^\w+:\/\/[^/]*:\d+(\/|$)/.test(address);
  const rest = href && server.href.startsWith(href) ? server.href.slice(href.length) : '';
  return rest.startsWith('/') || (rest.startsWith(':') && !hasPort) || href === server.href;
}

function labelOf(environment: JsonObject, file: string): string {
  const fields = listAt(environment, 'spec.tankaEnvLabelFromFields').map(String);
  const values = (fields.length > 0 ? fields : ['.metadata.name', '.metadata.namespace']).map((field) => {
    const value = at(environment, field.replace(/^\./, ''));
    if (value === undefined || typeof value === 'object') throw invalid(file, `has no ${field} to make its label from`);
    return value as string;
  });
  return createHash('sha256').update(values.join(':')).digest('hex').slice(0, 48);
}

/** A malformed object is left for validation. */
function addDefaults(object: object, spec: JsonObject, label: JsonObject): void {
  const metadata = own(object, 'metadata');
  if (!isMap(metadata)) return;
  const said = own(metadata.annotations, 'tanka.dev/namespaced');
  const isNamespaced = said === undefined ? !CLUSTER_SCOPED.has(String(own(object, 'kind'))) : said === 'true';
  if (isNamespaced && spec.namespace) metadata.namespace ||= spec.namespace;
  for (const field of ['labels', 'annotations']) {
    const written = metadata[field] ?? {};
    if (!isMap(written)) continue;
    const merged = { ...mapAt(spec, `resourceDefaults.${field}`), ...written, ...(field === 'labels' && label) };
    if (Object.keys(merged).length > 0) metadata[field] = merged;
    else if (field === 'annotations') delete metadata.annotations;
  }
}

function invalid(file: string, message: string): TrueupError {
  return new TrueupError({ code: 'InvalidSource', file, message });
}
