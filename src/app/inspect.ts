// One object of an app's tree, with its drift, its Events and its log. No Secret's value or hidden field leaves here.

import { byText } from '../base/collections.ts';
import { describeRef, problemsOf, TrueupError, type ObjectRef } from '../base/errors.ts';
import { driftChanges, readStatus, type FieldChange, type ObjectStatus } from '../engine/index.ts';
import { tolerate } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import { EVENTS, fieldIs, SECRETS } from '../kube/resource.ts';
import { copyOf, isMap, listAt, mapValues, numberAt, stringAt } from '../objects/data/values.ts';
import { kindKey, parseRefKey, refKey } from '../objects/identity.ts';
import { podReferences, podTemplateOf } from '../objects/pods.ts';
import { holdsSecrets, isSecret, redacted, scrubberFor, type Scrub } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import type { ConnectedTarget } from './connect.ts';
import type { AppEnv } from './spec.ts';

export interface ObjectEvent {
  readonly type: string;
  readonly reason: string;
  readonly message: string;
  readonly count: number;
  readonly time: string;
  readonly source: string;
}

export interface InspectedObject {
  /** Without `managedFields`. Undefined if it does not exist. */
  readonly live: KubeObject | undefined;
  readonly drift: readonly FieldChange[];
  readonly managers: readonly { readonly manager: string; readonly time?: string | undefined }[];
  readonly events: readonly ObjectEvent[];
  /** Set for a Pod. */
  readonly containers: readonly string[] | undefined;
}

const MOST_EVENTS = 100;
/** More is read than is shown, so that a value of many lines is recognised even if only its end is shown. */
const EXTRA_LINES = 200;
const DEFAULT_CONTAINER = 'kubectl.kubernetes.io/default-container';

export async function inspectObject(env: AppEnv, one: ConnectedTarget, ref: ObjectRef): Promise<InspectedObject> {
  const { client, parent, node, live, lineage } = await locate(env, one, ref);
  const scrub = scrubberFor(withEarlierTemplates(lineage, live));
  const orWarn = (error: unknown): [] => {
    if (!(error instanceof TrueupError)) throw error;
    for (const problem of problemsOf(error)) env.onWarning(problem);
    return [];
  };
  const [[change], events] = await Promise.all([
    driftChanges(client, one.app, parent, node.drift && live ? [node] : []).catch(orWarn),
    eventsOf(client, ref, scrub).catch(orWarn),
  ]);
  const writes = (live?.metadata.managedFields ?? []).map(({ manager = '', time }) => ({ manager, time }));
  const managers = new Map(writes.sort(byText(({ time = '' }) => time)).map((write) => [write.manager, write]));
  return {
    live: live && shown(live, scrub),
    drift: change?.fields ?? [],
    managers: [...managers.values()].sort(byText(({ time = '' }) => time)).reverse(),
    events,
    containers: live && kindKey(ref) === 'Pod' ? containerNames(live) : undefined,
  };
}

/** A program may print any Secret that it is given, so those are hidden, as far as the user may read them. */
export async function readPodLog(
  env: AppEnv,
  one: ConnectedTarget,
  { namespace, name }: Pick<ObjectRef, 'namespace' | 'name'>,
  options: { container?: string | undefined; previous: boolean; tailLines: number },
): Promise<{ container: string; lines: string[] }> {
  const ref = { group: '', kind: 'Pod', namespace, name };
  const { client, live: pod, lineage } = await locate(env, one, ref);
  if (!pod) throw new TrueupError({ code: 'NotFound', object: ref, message: 'does not exist' });
  const { container = containerNames(pod)[0] ?? '', previous, tailLines } = options;
  const secrets = podReferences(pod.spec, namespace)
    .map(parseRefKey)
    .filter(({ kind }) => kind === 'Secret');
  const [text, ...given] = await Promise.all([
    client.with({ retryTimeout: 0 }).log(ref, { container, previous, tailLines: tailLines + EXTRA_LINES }),
    ...secrets.map((secret) => client.get(SECRETS, secret).catch(tolerate(403))),
  ]);
  const lines = scrubberFor([...withEarlierTemplates(lineage, pod), ...given])(text).replace(/\r?\n$/, '');
  return { container, lines: lines ? lines.split(/\r?\n/).slice(-tailLines) : [] };
}

/** `lineage` is the object and those above it in the tree. A Pod has its Deployment's hidden values, but no mark of them. */
async function locate({ signal }: AppEnv, { cluster, app }: ConnectedTarget, ref: ObjectRef) {
  const client = cluster.client.with({ signal });
  const [{ status, parent }, discovery] = await Promise.all([readStatus(client, app, { signal }), discover(client)]);
  const path = pathTo(status.objects, refKey(ref));
  const node = path.at(-1);
  if (!node) throw new TrueupError({ code: 'NotFound', message: `the app "${app.name}" has no ${describeRef(ref)}` });
  const lineage = await Promise.all(
    path.map(async ({ object }) => {
      const [resource] = discovery.versionsOf(kindKey(object));
      return resource && client.get(resource, object);
    }),
  );
  // Without its owner, nothing says which of an object's values to hide.
  return { client, parent, node, lineage, live: lineage.includes(undefined) ? undefined : lineage.at(-1) };
}

/** A Pod may be older than its workload's template. What it has in that template's hidden fields is then secret too. */
function withEarlierTemplates(
  lineage: readonly (KubeObject | undefined)[],
  live: KubeObject | undefined,
): KubeObject[] {
  const { metadata, spec } = (live && podTemplateOf(live)) ?? {};
  return lineage.flatMap((owner) => {
    if (!owner || !spec || !holdsSecrets(owner)) return owner ?? [];
    const earlier = copyOf(owner);
    Object.assign(podTemplateOf(earlier) ?? {}, { metadata, spec });
    return [owner, earlier];
  });
}

function pathTo(nodes: readonly ObjectStatus[], key: string): ObjectStatus[] {
  for (const node of nodes) {
    if (refKey(node.object) === key) return [node];
    const rest = pathTo(node.children, key);
    if (rest.length > 0) return [node, ...rest];
  }
  return [];
}

function shown(live: KubeObject, scrub: Scrub): KubeObject {
  const scrubbed = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(scrubbed);
    if (isMap(value)) return mapValues(value, scrubbed);
    if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'bigint') return value;
    const text = scrub(String(value));
    return text === String(value) ? value : text;
  };
  const { apiVersion, kind, metadata: all, ...body } = redacted(live);
  const { managedFields: _, name, namespace, ...metadata } = all;
  const rest = { metadata, ...body };
  const safe = (isSecret(live) ? rest : scrubbed(rest)) as typeof rest;
  return { apiVersion, kind, ...safe, metadata: { name, ...(namespace && { namespace }), ...safe.metadata } };
}

/** The one that kubectl would choose comes first. */
function containerNames(pod: KubeObject): string[] {
  const lists = ['containers', 'initContainers', 'ephemeralContainers'];
  const names = lists.flatMap((list) => listAt(pod.spec, list)).flatMap((one) => stringAt(one, 'name') ?? []);
  return [...new Set([...names.filter((name) => name === pod.metadata.annotations?.[DEFAULT_CONTAINER]), ...names])];
}

async function eventsOf(client: Client, { kind, namespace, name }: ObjectRef, scrub: Scrub): Promise<ObjectEvent[]> {
  const fieldSelector = [fieldIs('involvedObject.kind', kind), fieldIs('involvedObject.name', name)].join();
  const { items } = await client
    .with({ cache: undefined })
    .list(EVENTS, { namespace: namespace || 'default', fieldSelector });
  const events = items.map((event) => {
    const first = (...paths: string[]): string => paths.map((path) => stringAt(event, path)).find(Boolean) ?? '';
    return {
      type: first('type'),
      reason: scrub(first('reason')),
      message: scrub(first('message')),
      count: numberAt(event, 'series.count') ?? numberAt(event, 'count') ?? 1,
      time: first('series.lastObservedTime', 'lastTimestamp', 'eventTime', 'metadata.creationTimestamp'),
      source: first('source.component', 'reportingComponent'),
    };
  });
  return events.sort((a, b) => Date.parse(b.time) - Date.parse(a.time)).slice(0, MOST_EVENTS);
}
