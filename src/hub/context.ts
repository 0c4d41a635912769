import { problemsOf, type Problem } from '../base/errors.ts';
import type { Environment } from '../base/programs.ts';
import { ConflictError } from '../engine/model/rejections.ts';
import { AFTER_CONFLICT } from '../engine/resource/children/types.ts';
import { storeStatus } from '../engine/resource/edit.ts';
import type { Client } from '../kube/client.ts';
import type { Resource } from '../kube/resource.ts';
import { parseJson, stringifyJson } from '../objects/data/json.ts';
import { equal } from '../objects/data/values.ts';
import { kindKeyOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import type { EventRecorder } from '../runtime/events.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { WorkQueue } from '../runtime/work-queue.ts';
import type { HubCache } from './cache.ts';
import type { ExecAllowlist } from './clusters/credentials.ts';
import type { HubIdentity } from './identity.ts';

export interface HubSettings extends ExecAllowlist {
  /** Where the hub's identity and Lease are. */
  readonly namespace: string;
  readonly probeInterval: number;
  /** The controllers whose overrides run first, in this order. */
  readonly controllerOrder: readonly string[];
  /** For the members' proxies and credential plugins. */
  readonly env: Environment;
  /** Puts a problem in the front end's words, before it goes into a Cluster's status. */
  readonly reword: (problem: Problem) => Problem;
}

/** What the controllers of one hub share. */
export interface HubContext {
  readonly runtime: Runtime;
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly cache: HubCache;
  readonly events: EventRecorder;
  readonly identity: HubIdentity;
  readonly settings: HubSettings;
}

/** A queue for work on the hub's own objects. A conflict is no failure: the key is queued again shortly. */
export function newHubQueue(
  { runtime, client, signal }: HubContext,
  name: string,
  workers: number,
  handle: (key: string) => Promise<void>,
): WorkQueue {
  const queue: WorkQueue = runtime.queue(`hub-${name}`, {
    workers,
    clock: client.clock,
    signal,
    firstBackoff: 250,
    longestBackoff: 30_000,
    handle: (key) =>
      handle(key).catch((error: unknown) =>
        error instanceof ConflictError ? queue.addAfter(key, AFTER_CONFLICT) : Promise.reject(error),
      ),
    onError: (object, error) =>
      runtime.log.write('error', 'failed, and will be repeated', { object, problems: problemsOf(error) }),
  });
  return queue;
}

/** The value as the server would return it, with no undefined fields, so that the two can be compared. */
export function asStored<Value>(value: Value): Value {
  return parseJson(stringifyJson(value)) as Value;
}

export async function updateStatusIfChanged<Shape extends KubeObject>(
  hub: HubContext,
  object: Shape,
  status: object,
): Promise<Shape> {
  if (equal(asStored(status), object.status)) return object;
  return (await storeStatus(hub, hub.cache.resourceOf(kindKeyOf(object)) as Resource, object, status, {})) as Shape;
}
