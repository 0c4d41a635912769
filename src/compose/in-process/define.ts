// The types and functions of `trueup/controller`.

import type { Schema } from '../../objects/crd.ts';
import type { LabelSelector } from '../../objects/selectors.ts';
import type { ObjectMeta } from '../../objects/types.ts';

/** A kind of object. The schemas give its objects their types; `z.custom<T>()` does so for a type that you have. */
export interface Kind {
  readonly apiVersion: string;
  readonly kind: string;
  /** Needed only for a CRD or a role, and only if it is irregular. */
  readonly plural?: string;
  readonly spec?: Schema;
  readonly status?: Schema;
}

/** The kind that a controller acts for. */
export interface ParentKind extends Kind {
  /** For a custom kind with a `spec`, the CRD is generated. False leaves it to you. */
  readonly crd?:
    | false
    | {
        readonly scope?: 'Namespaced' | 'Cluster';
        readonly shortNames?: readonly string[];
        /** What `kubectl get` shows. */
        readonly columns?: readonly { readonly name: string; readonly type: string; readonly jsonPath: string }[];
      };
  /** Only the parents that match are handled. */
  readonly labelSelector?: LabelSelector;
  readonly annotationSelector?: LabelSelector;
  readonly ignoreStatusChanges?: boolean;
}

/** A kind that a controller makes. */
export interface ChildKind extends Kind {
  /** What to do when a child differs. The default is `InPlace`. */
  readonly update?: 'OnDelete' | 'Recreate' | 'InPlace' | 'RollingRecreate' | 'RollingInPlace';
  /** The conditions that updated children must show before a rolling update goes on. */
  readonly statusChecks?: readonly { readonly type: string; readonly status?: string; readonly reason?: string }[];
}

/** Every part that is given must hold. An empty `names` is no object. */
export interface RelatedFilter {
  readonly names?: readonly string[];
  readonly labelSelector?: LabelSelector;
  /** The default is the parent's, unless there is a `namespaceSelector`; an empty one is every namespace. */
  readonly namespace?: string;
  readonly namespaceSelector?: LabelSelector;
}

type Fields = Record<string, unknown>;
type Read<S> = S extends Schema<unknown, infer Output> ? Output : Fields;
type Written<S> = S extends Schema<infer Input, unknown> ? Input : Fields;
type SchemaOf<K, Part extends string> = K extends Record<Part, infer S> ? S : undefined;

/** An object as the cluster has it. */
export type Live<K extends Kind> = {
  apiVersion: K['apiVersion'];
  kind: K['kind'];
  metadata: ObjectMeta;
  status?: Partial<Read<SchemaOf<K, 'status'>>>;
  data?: Record<string, string>;
  [field: string]: unknown;
} & (K extends { spec: infer S } ? { spec: Read<S> } : { spec?: Fields });

/** An object as a hook wants it. Its namespace is the parent's. */
export interface Desired<K extends Kind> {
  apiVersion: K['apiVersion'];
  kind: K['kind'];
  metadata: Pick<ObjectMeta, 'name' | 'namespace' | 'labels' | 'annotations' | 'finalizers'>;
  spec?: Written<SchemaOf<K, 'spec'>>;
  [field: string]: unknown;
}

type Kinds<K = Kind> = Readonly<Record<string, K>>;

/** For each name that you gave a kind: its objects by name, or by `namespace/name` outside the parent's namespace. */
type Objects<K extends Kinds> = { [Name in keyof K]: Partial<Record<string, Live<K[Name]>>> };

/** What `sync` and `finalize` are called with. */
export interface HookRequest<P extends Kind, C extends Kinds, R extends Kinds> {
  /** Its `spec` has been through its schema, and so has its defaults. */
  parent: Live<P>;
  children: Objects<C>;
  related: Objects<R>;
  /** Aborted at the timeout, and when the controller stops. */
  signal: AbortSignal;
}

/** What a controller's hooks return. */
export interface HookResult<P extends Kind, C extends Kinds> {
  /** All that should exist. A child that is left out is deleted. */
  children: readonly { [Name in keyof C]: Desired<C[Name]> }[keyof C][];
  status?: Written<SchemaOf<P, 'status'>>;
  /** Each becomes an Event on the parent, unless the last result had it too. */
  events?: readonly { type?: 'Normal' | 'Warning'; reason: string; message: string }[];
  resyncAfterSeconds?: number;
  /** From `finalize`: true lets the parent go. */
  finalized?: boolean;
}

/** What a decorator's hooks return. */
export interface DecoratorResult<P extends Kind, C extends Kinds> extends Partial<HookResult<P, C>> {
  /** For the parent. Null removes a key, and others are left as they are. */
  labels?: Record<string, string | null>;
  annotations?: Record<string, string | null>;
}

interface CommonOptions<P extends Kind, C extends Kinds, R extends Kinds, Result> {
  readonly parent: P;
  readonly children?: C;
  /** Kinds that the hooks read, and whose objects bring a sync when they change. They are never written. */
  readonly related?: R;
  /** Which objects of each related kind a parent needs. The default is all in its namespace. */
  readonly select?: (parent: Live<P>) => { readonly [Name in keyof NoInfer<R>]?: RelatedFilter };
  readonly sync: (request: HookRequest<P, C, R>) => Result | Promise<Result>;
  /** Called in place of `sync` once the parent is being deleted, or no longer matches, until it says `finalized`. */
  readonly finalize?: (request: HookRequest<P, C, R>) => Result | Promise<Result>;
  readonly resyncPeriodSeconds?: number;
  /** For each call of a hook. The default is 10. */
  readonly timeoutSeconds?: number;
}

/** For `defineController`. */
export interface ControllerOptions<P extends Kind, C extends Kinds, R extends Kinds> extends CommonOptions<
  P,
  C,
  R,
  HookResult<P, C>
> {
  /** It is part of the finalizer. The default is the parent's plural. */
  readonly name?: string;
  /** The default, true, labels children with their parent's UID. With false, they must match its `spec.selector`. */
  readonly generateSelector?: boolean;
  /** The dotted paths of the parent whose changes are rolled out child by child. The default is all of `spec`. */
  readonly revisionPaths?: readonly string[];
}

/** For `defineDecorator`. */
export interface DecoratorOptions<P extends Kind, C extends Kinds, R extends Kinds> extends CommonOptions<
  P,
  C,
  R,
  DecoratorResult<P, C>
> {
  /** Tells its children from those of other decorators of the same parent. */
  readonly name: string;
}

/** What `trueup controller -f` looks for among a file's exports. */
export interface Controller {
  readonly 'trueup.dev/v1': 'CompositeController' | 'DecoratorController';
}

/** A controller that owns its parents: it makes their children, and writes their status. */
export function defineController<
  const P extends ParentKind,
  const C extends Kinds<ChildKind> = {},
  const R extends Kinds = {},
>(options: ControllerOptions<P, C, R>): Controller {
  return { ...options, 'trueup.dev/v1': 'CompositeController' };
}

/** A controller that adds children, labels or annotations to objects that something else owns. */
export function defineDecorator<
  const P extends ParentKind,
  const C extends Kinds<ChildKind> = {},
  const R extends Kinds = {},
>(options: DecoratorOptions<P, C, R>): Controller {
  return { ...options, 'trueup.dev/v1': 'DecoratorController' };
}
