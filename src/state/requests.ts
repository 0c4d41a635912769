// From what a command or a program asks for to a policy, a checkpoint store and clients.

import { limiter } from '../base/async.ts';
import { TrueupError } from '../base/errors.ts';
import { DEFAULT_WAIT_TIMEOUT } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { Cluster } from '../kube/cluster.ts';
import { checkName } from '../objects/identity.ts';
import type { Checkpoint } from './checkpoint.ts';
import { loadPolicyReader } from './lazy.ts';
import type { MoveOptions } from './move/move.ts';
import type { KindPolicy } from './policy/schema.ts';
import type { SaveOptions } from './save/save.ts';
import type { CheckpointStore } from './storage/checkpoint-store.ts';
import { openCheckpointStore } from './storage/open.ts';

export interface StoreRequest {
  readonly store?: Cluster | undefined;
  readonly storeNamespace?: string | undefined;
  readonly file?: string | undefined;
  readonly identityFiles?: readonly string[] | undefined;
  readonly recipients?: readonly string[] | undefined;
  readonly plaintext?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface SaveRequest extends StoreRequest {
  readonly name: string;
  /** The default is the context's. */
  readonly namespace?: string | undefined;
  readonly kinds?: readonly string[] | undefined;
  /** A StatePolicy's file. */
  readonly policy?: string | undefined;
  readonly startOver?: boolean | undefined;
}

export interface MoveRequest extends SaveRequest {
  readonly to: Cluster;
  readonly toNamespace?: string | undefined;
  readonly deleteSource?: boolean | undefined;
  readonly allowIncomplete?: boolean | undefined;
  readonly allowDataLoss?: boolean | undefined;
  readonly timeout?: number | undefined;
}

const REQUESTS_AT_ONCE = 32;

export function stateClient({ client }: Cluster, signal: AbortSignal | undefined): Client {
  return client.with({ signal, limit: limiter(REQUESTS_AT_ONCE) });
}

export async function storeOf(request: StoreRequest, writes: boolean): Promise<CheckpointStore> {
  const { store, storeNamespace: namespace, file, recipients = [], identityFiles = [], plaintext = false } = request;
  if (file && (store ?? namespace)) throw invalid('a checkpoint is kept in a store or in a file, and not in both');
  if (plaintext && recipients.length > 0) throw invalid('a checkpoint cannot have recipients and be plain text');
  const options = { recipients, identityFiles, allowsPlaintext: plaintext, writes };
  if (file) return openCheckpointStore({ file }, options);
  if (!store) throw invalid('no location for the checkpoint is given', 'name a store or a file');
  return openCheckpointStore(
    { client: stateClient(store, request.signal), context: store.context, namespace },
    options,
  );
}

export async function readRequested(
  request: StoreRequest & { readonly name: string; readonly revision?: number | undefined },
): Promise<Checkpoint> {
  return (await storeOf(request, false)).read(checkName(request.name, 'a checkpoint'), request.revision);
}

export function restoreNamespaceOf(checkpoint: Checkpoint, { namespace }: Pick<SaveRequest, 'namespace'>): string {
  return namespace === undefined ? checkpoint.namespace : checkName(namespace, 'a namespace');
}

export async function saveOptionsOf(cluster: Cluster, request: SaveRequest, writes = true): Promise<SaveOptions> {
  return {
    name: checkName(request.name, 'a checkpoint'),
    namespace: checkName(request.namespace ?? cluster.namespace, 'a namespace'),
    policies: await policiesOf(request),
    store: await storeOf(request, writes),
    startOver: request.startOver,
  };
}

/** All but the listeners. `writes` is false for an abort, which saves nothing. */
export async function moveOptionsOf(
  from: Cluster,
  request: MoveRequest,
  writes: boolean,
): Promise<Omit<MoveOptions, 'approve' | `on${string}`>> {
  const { to, signal } = request;
  const storing = { ...request, store: request.store ?? (request.file ? undefined : to) };
  const { name, namespace, policies, store } = await saveOptionsOf(from, storing, writes);
  const toNamespace = checkName(request.toNamespace ?? namespace, 'a namespace');
  return {
    name,
    source: { client: stateClient(from, signal), context: from.context, namespace },
    destination: { client: stateClient(to, signal), context: to.context, namespace: toNamespace },
    policies,
    store,
    deletesSource: request.deleteSource ?? false,
    allowIncomplete: request.allowIncomplete ?? false,
    allowDataLoss: request.allowDataLoss ?? false,
    timeout: request.timeout ?? DEFAULT_WAIT_TIMEOUT,
  };
}

async function policiesOf({ kinds = [], policy }: SaveRequest): Promise<KindPolicy[]> {
  if (policy && kinds.length > 0) throw invalid('give either kinds or a policy, not both');
  if (policy) return (await loadPolicyReader()).readStatePolicy(policy);
  return kinds.map((kind) => ({ kind }));
}

function invalid(message: string, hint?: string): TrueupError {
  return new TrueupError({ code: 'InvalidArgument', message, ...(hint && { hint }) });
}
