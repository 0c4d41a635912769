// The types of `validate` and `mutate`, and `defineAdmission`.

import type { Schema } from '../../objects/crd.ts';
import type { LabelSelector } from '../../objects/selectors.ts';
import type { Kind, Live } from '../in-process/kinds.ts';

type Operation = 'CREATE' | 'UPDATE' | 'DELETE' | 'CONNECT';

/** What `validate` and `mutate` are called with. */
export interface AdmissionRequest<K extends Kind> {
  operation: Operation;
  /** The object as it would be stored. For `DELETE`, the one that would go. With `generateName`, the name may be empty. */
  object: Live<K>;
  /** For `UPDATE`, the object as it is stored now. */
  oldObject: Live<K> | undefined;
  user: { username: string; uid?: string; groups: string[]; extra?: Record<string, string[]> };
  /** Nothing will be stored, so the hook must not change anything outside either. */
  dryRun: boolean;
  /** Aborted at the timeout. */
  signal: AbortSignal;
}

/** What `validate` and `mutate` may return. Returning nothing allows the request. */
export interface AdmissionResult {
  /** Why the request is refused. An empty list allows it. */
  deny?: string | readonly string[] | undefined;
  /** Shown to the client, whether or not the request is refused. */
  warnings?: readonly string[] | undefined;
}

/** Which requests the hooks get, and what happens if they give no answer. */
export interface AdmissionSettings {
  /** The default is `CREATE` and `UPDATE`. `mutate` is not called for `DELETE`. */
  readonly operations?: readonly Operation[];
  readonly namespaceSelector?: LabelSelector;
  /** Whether a request is refused when a hook throws, times out or cannot be reached. The default is `Fail`. */
  readonly failurePolicy?: 'Fail' | 'Ignore';
  /** The default is 5, and the most is 29. */
  readonly timeoutSeconds?: number;
}

type Answer = AdmissionResult | void | Promise<AdmissionResult | void>;

/** The kind as it is written, before its schema has filled in or transformed anything. */
type Unparsed<K extends Kind> = K extends { spec: Schema<infer Input, unknown> }
  ? Omit<K, 'spec'> & { spec: Schema<Input> }
  : K;

export interface AdmissionFunctions<K extends Kind> {
  /** Changes `object` in place. It runs before any schema is checked, so the object may still be invalid. */
  readonly mutate?: (request: AdmissionRequest<Extract<Unparsed<K>, Kind>>) => Answer;
  /** Runs after every mutation. The `spec` has been parsed with its schema, and refused if it does not fit. */
  readonly validate?: (request: AdmissionRequest<K>) => Answer;
}

/** The subresources whose requests hold the whole object. */
type WholeObject = 'status' | 'ephemeralcontainers' | 'resize' | 'approval';

/** The other subresources, each with the kind that its requests hold. */
interface SubresourceKinds {
  scale: { apiVersion: 'autoscaling/v1'; kind: 'Scale' };
  eviction: { apiVersion: 'policy/v1'; kind: 'Eviction' };
  binding: { apiVersion: 'v1'; kind: 'Binding' };
  exec: { apiVersion: 'v1'; kind: 'PodExecOptions' };
  attach: { apiVersion: 'v1'; kind: 'PodAttachOptions' };
  portforward: { apiVersion: 'v1'; kind: 'PodPortForwardOptions' };
}

export type Subresource = WholeObject | keyof SubresourceKinds;

type KindAt<K extends Kind, S> = S extends keyof SubresourceKinds ? SubresourceKinds[S] : K;

/** The options of `defineAdmission`. */
export interface AdmissionOptions<K extends Kind, S extends Subresource | undefined = undefined>
  extends AdmissionSettings, AdmissionFunctions<NoInfer<KindAt<K, S>>> {
  /** Names the webhook, in denials, logs and metrics. */
  readonly name: string;
  /** The kind whose requests the hooks get. */
  readonly for: K;
  /** The hooks get the requests for this subresource, in place of those for the object. */
  readonly subresource?: S;
  /** The hooks get a request if the object matches, or did before the update. */
  readonly labelSelector?: LabelSelector;
}

/** Admission hooks, as a file exports them for `trueup controller` to serve. The type parameter is for `trueup/testing`. */
export interface Admission<_K extends Kind = Kind> {
  readonly 'trueup.dev/v1': 'Admission';
}

/** `validate` and `mutate` for any kind. Those for a controller's parent go beside its `sync`. */
export function defineAdmission<const K extends Kind, const S extends Subresource | undefined = undefined>(
  options: AdmissionOptions<K, S>,
): Admission<KindAt<K, S>> {
  return { ...options, 'trueup.dev/v1': 'Admission' };
}

/** Give a `service` or a `url`, and not both. */
export interface WebhookSettings {
  /** In a cluster: the Service that leads to every replica. The default port is 443. */
  readonly service?:
    | { readonly namespace: string; readonly name: string; readonly port?: number | undefined }
    | undefined;
  /** Outside it: `https://HOST:PORT`. */
  readonly url?: string | undefined;
  /** The default is port 9443 of every interface with a Service, and otherwise the URL's port on 127.0.0.1. */
  readonly listen?: { readonly host?: string | undefined; readonly port: number } | undefined;
}
