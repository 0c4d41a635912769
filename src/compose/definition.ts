// What a controller is, whether it came from a Metacontroller object or from a TypeScript file.

import { TrueupError, type Problem } from '../base/errors.ts';
import type { KindRule } from '../kube/kind-resolver.ts';
import type { Resource } from '../kube/resource.ts';
import { matches, type LabelSelector } from '../objects/selectors.ts';
import type { KubeObject } from '../objects/types.ts';
import type { PolicyRule } from '../runtime/index.ts';

/** On a Metacontroller object: the child resources that have `allowDataLoss`, as `plural[.group]` between commas. */
export const ALLOW_DATA_LOSS_ANNOTATION = 'trueup.dev/allow-data-loss';

export const UPDATE_METHODS = ['OnDelete', 'Recreate', 'InPlace', 'RollingRecreate', 'RollingInPlace'] as const;
export type UpdateMethod = (typeof UPDATE_METHODS)[number];

export interface ParentRule extends KindRule {
  readonly labelSelector?: LabelSelector | undefined;
  readonly annotationSelector?: LabelSelector | undefined;
  readonly ignoreStatusChanges?: boolean | undefined;
}

/** A condition that an updated child must have before a rolling update goes on. */
export interface StatusCheck {
  readonly type: string;
  readonly status?: string | undefined;
  readonly reason?: string | undefined;
}

export interface ChildRule extends KindRule {
  readonly method: UpdateMethod;
  readonly statusChecks: readonly StatusCheck[];
  /** Whether a child of this kind is deleted even if data goes with it. */
  readonly allowDataLoss: boolean;
}

export interface RelatedRule extends KindRule {
  readonly labelSelector?: LabelSelector | undefined;
  readonly namespaceSelector?: LabelSelector | undefined;
  readonly namespace?: string | undefined;
  readonly names?: readonly string[] | undefined;
}

/** A rule whose kind has been found in the cluster. */
export type ResolvedRule<Rule> = Omit<Rule, 'resource'> & { readonly resource: Resource };

/** The objects that one child rule or related rule selects. */
export interface ObjectGroup {
  readonly resource: Resource;
  readonly objects: readonly KubeObject[];
}

/** What a sync hook or a finalize hook is told. The groups are in the order of their rules. */
export interface SyncRequest {
  readonly parent: KubeObject;
  readonly children: readonly ObjectGroup[];
  readonly related: readonly ObjectGroup[];
  readonly finalizing: boolean;
}

/** A webhook, or a function in this process. */
export interface ControllerHook<Request> {
  /** Returns the response, not yet validated. */
  call(request: Request, signal: AbortSignal): Promise<unknown>;
  /** Whether an unknown field in the response is an error. */
  readonly isStrict: boolean;
  /** Drops whatever is cached for a parent that is gone. */
  forget?(parentKey: string): void;
}

export interface CustomizeHook extends ControllerHook<{ readonly parent: KubeObject }> {
  /** Whether a namespaced parent may ask only for objects in its own namespace. */
  readonly isNamespaceBound: boolean;
  /** Whether a response may be used again for the same generation of the parent. */
  readonly isCached: boolean;
}

export interface ControllerHooks {
  readonly sync?: ControllerHook<SyncRequest> | undefined;
  readonly finalize?: ControllerHook<SyncRequest> | undefined;
  readonly customize?: CustomizeHook | undefined;
}

export interface ControllerDefinition {
  readonly kind: 'CompositeController' | 'DecoratorController';
  readonly name: string;
  readonly parents: readonly ParentRule[];
  readonly children: readonly ChildRule[];
  readonly generateSelector: boolean;
  /** The dotted paths of a parent that a ControllerRevision records. */
  readonly fieldPaths: readonly string[];
  readonly resyncPeriodSeconds: number | undefined;
  readonly workers?: number;
  /** The CRDs to apply before the controller starts. */
  readonly crds: readonly KubeObject[];
  /** What its roles must allow, besides its parents and children. */
  readonly access: {
    /** Undefined if only the customize hook knows the kinds. */
    readonly related: readonly KindRule[] | undefined;
    readonly finalizer: boolean;
    readonly credentials: readonly CredentialRef[];
    /** Rules that its author asks for. One with no namespace holds wherever the process works. */
    readonly extra?: readonly PolicyRule[];
  };
  readonly hooks: (context: HookContext) => ControllerHooks;
}

export interface CredentialRef {
  readonly kind: 'Secret' | 'ConfigMap';
  readonly namespace: string;
  readonly name: string;
}

export interface HookAddress {
  readonly host: string;
  readonly port: number;
}

/** What a running controller lends to its hooks. */
export interface HookContext {
  /** Aborted when the controller stops. */
  readonly signal: AbortSignal;
  /** The current text under one key of a Secret or a ConfigMap. */
  readonly credential: (ref: CredentialRef, key: string) => Promise<string>;
  /** Where to connect in place of a URL's `host` or `host:port`, which is given in lower case. */
  readonly hosts: ReadonlyMap<string, HookAddress>;
  readonly observe?: (hook: keyof ControllerHooks, url: string) => HookObserver;
}

/** Measures the calls of one webhook. */
export interface HookObserver {
  /** Returns a function to call at the end of the request, with the HTTP status if there was a response. */
  started(): (status: number | undefined) => void;
  stageEnded(stage: 'dns' | 'tls', secondsSinceStart: number): void;
}

export function invalidController(message: string, details: Partial<Problem> = {}): TrueupError {
  return new TrueupError({ code: 'InvalidController', message, ...details });
}

export function refuseDuplicates(definitions: readonly ControllerDefinition[]): void {
  const duplicate = definitions.find((one, index) =>
    definitions.slice(0, index).some(({ kind, name }) => kind === one.kind && name === one.name),
  );
  if (duplicate)
    throw invalidController(`two controllers have the name ${duplicate.name}`, { hint: 'give one of them another' });
}

export function matchesParentRule(rule: Omit<ParentRule, 'resource'>, { metadata }: KubeObject): boolean {
  return matches(rule.labelSelector, metadata.labels) && matches(rule.annotationSelector, metadata.annotations);
}

export function isRolling({ method }: Pick<ChildRule, 'method'>): boolean {
  return method.startsWith('Rolling');
}

/** A decorator updates all its children at once, even under a rolling method. */
export function keepsRevisions({ kind, children }: Pick<ControllerDefinition, 'kind' | 'children'>): boolean {
  return kind === 'CompositeController' && children.some(isRolling);
}

export function finalizerOf({ kind, name }: ControllerDefinition): string {
  return `metacontroller.io/${kind.toLowerCase()}-${name}`;
}

export function hasFinalizer(definition: ControllerDefinition, { metadata }: KubeObject): boolean {
  return metadata.finalizers?.includes(finalizerOf(definition)) ?? false;
}
