// A controller, whether it came from a Metacontroller object or from a TypeScript file.

import type { KindRule } from '../kube/kind-resolver.ts';
import type { Resource } from '../kube/resource.ts';
import type { LabelSelector } from '../objects/selectors.ts';
import type { KubeObject } from '../objects/types.ts';

export const UPDATE_METHODS = ['OnDelete', 'Recreate', 'InPlace', 'RollingRecreate', 'RollingInPlace'] as const;
export type UpdateMethod = (typeof UPDATE_METHODS)[number];

export type { KindRule };

export interface ParentRule extends KindRule {
  readonly labelSelector?: LabelSelector | undefined;
  readonly annotationSelector?: LabelSelector | undefined;
  readonly ignoreStatusChanges?: boolean | undefined;
}

export interface StatusCheck {
  readonly type: string;
  readonly status?: string | undefined;
  readonly reason?: string | undefined;
}

export interface ChildRule extends KindRule {
  readonly method: UpdateMethod;
  readonly statusChecks: readonly StatusCheck[];
}

export interface RelatedRule extends KindRule {
  readonly labelSelector?: LabelSelector | undefined;
  readonly namespaceSelector?: LabelSelector | undefined;
  readonly namespace?: string | undefined;
  readonly names?: readonly string[] | undefined;
}

export type ResolvedRule<Rule> = Omit<Rule, 'resource'> & { readonly resource: Resource };

/** The objects that one rule gave. */
export interface ObjectGroup {
  readonly resource: Resource;
  readonly objects: readonly KubeObject[];
}

export interface SyncRequest {
  readonly parent: KubeObject;
  /** In the order of their rules. */
  readonly children: readonly ObjectGroup[];
  readonly related: readonly ObjectGroup[];
  readonly finalizing: boolean;
}

export interface Hook<Request> {
  /** The answer has yet to be checked. */
  call(request: Request, signal: AbortSignal): Promise<unknown>;
  /** Whether a field that the contract does not have is an error. */
  readonly isStrict: boolean;
  /** By the key of a parent that has gone. */
  forget?(parent: string): void;
}

export interface CustomizeHook extends Hook<{ readonly parent: KubeObject }> {
  /** A namespaced parent may ask only for its own namespace. */
  readonly isNamespaceBound: boolean;
  readonly isCached: boolean;
}

export interface Hooks {
  readonly sync?: Hook<SyncRequest> | undefined;
  readonly finalize?: Hook<SyncRequest> | undefined;
  readonly customize?: CustomizeHook | undefined;
}

export interface ControllerDefinition {
  readonly kind: 'CompositeController' | 'DecoratorController';
  readonly name: string;
  readonly parents: readonly ParentRule[];
  readonly children: readonly ChildRule[];
  readonly generateSelector: boolean;
  /** The parts of a parent that a rolling update keeps revisions of. */
  readonly fieldPaths: readonly string[];
  readonly resyncPeriodSeconds: number | undefined;
  readonly workers?: number;
  /** CRDs that it brings. */
  readonly crds: readonly KubeObject[];
  /** For working out its rights. `related` is undefined if only its hook knows. */
  readonly access: {
    readonly related: readonly KindRule[] | undefined;
    readonly finalizer: boolean;
    readonly credentials: readonly CredentialRef[];
  };
  readonly hooks: (context: HookContext) => Hooks;
}

export interface CredentialRef {
  readonly kind: 'Secret' | 'ConfigMap';
  readonly namespace: string;
  readonly name: string;
}

export interface HookContext {
  /** Aborted when the controller stops. */
  readonly signal: AbortSignal;
  /** The current text of one key. */
  readonly credential: (ref: CredentialRef, key: string) => Promise<string>;
  /** For `--hook-host`: by a URL's host, in lower case. */
  readonly hosts: ReadonlyMap<string, { readonly host: string; readonly port: number }>;
  readonly observe?: (hook: keyof Hooks, url: string) => HookObserver;
}

export interface HookObserver {
  /** Returns a function for the end of the call, with the HTTP status if there is one. */
  started(): (status: number | undefined) => void;
  stageEnded(stage: 'dns' | 'tls', seconds: number): void;
}

export function isRolling({ method }: Pick<ChildRule, 'method'>): boolean {
  return method.startsWith('Rolling');
}

/** Decorators never pace their updates. */
export function keepsRevisions({ kind, children }: Pick<ControllerDefinition, 'kind' | 'children'>): boolean {
  return kind === 'CompositeController' && children.some(isRolling);
}

export function finalizerOf({ kind, name }: Pick<ControllerDefinition, 'kind' | 'name'>): string {
  return `metacontroller.io/${kind.toLowerCase()}-${name}`;
}
