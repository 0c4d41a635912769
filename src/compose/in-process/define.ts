// The types and functions of `trueup/controller`.

import type { LabelSelector } from '../../objects/selectors.ts';
import type { AdmissionFunctions, AdmissionSettings } from '../admission/define.ts';
import type { Desired, DesiredStatus, Kind, Live } from './kinds.ts';
import type { AsInferred, CheckedHooks, NoMistakes } from './mistakes.ts';

/** The kind of the objects that a controller reconciles. */
export interface ParentKind extends Kind {
  /** Options for the CRD that is generated for a custom kind with a `spec` schema. With `false`, none is generated. */
  readonly crd?:
    | false
    | {
        readonly scope?: 'Namespaced' | 'Cluster';
        readonly shortNames?: readonly string[];
        /** The columns that `kubectl get` shows. */
        readonly columns?: readonly { readonly name: string; readonly type: string; readonly jsonPath: string }[];
        /** CEL rules, which the API server checks before it stores an object. */
        readonly validations?: readonly ValidationRule[];
      };
  /** The controller handles only the parents that match both selectors. */
  readonly labelSelector?: LabelSelector;
  readonly annotationSelector?: LabelSelector;
  /** Do not sync a parent when only its status has changed. */
  readonly ignoreStatusChanges?: boolean;
}

/** An entry of `x-kubernetes-validations` in a generated CRD. */
export interface ValidationRule {
  /** The dotted path of what `self` is, where `*` is each item of a list or map. The default is the whole object. */
  readonly field?: string;
  readonly rule: string;
  readonly message?: string;
  readonly messageExpression?: string;
  readonly reason?: 'FieldValueInvalid' | 'FieldValueForbidden' | 'FieldValueRequired' | 'FieldValueDuplicate';
  /** The field that an error is reported on, from `self`, such as `.replicas`. */
  readonly fieldPath?: string;
  readonly optionalOldSelf?: boolean;
}

/** A rule of a Role or a ClusterRole. */
export interface RbacRule {
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
  readonly verbs: readonly string[];
  readonly resourceNames?: readonly string[];
  /** The default is wherever the process works: the cluster, or its one namespace. */
  readonly namespace?: string;
}

/** A kind that a controller creates, updates and deletes. */
export interface ChildKind extends Kind {
  /** What to do when a live child differs from the desired one. The default is `InPlace`. */
  readonly update?: 'OnDelete' | 'Recreate' | 'InPlace' | 'RollingRecreate' | 'RollingInPlace';
  /** The conditions that updated children must show before a rolling update goes on. */
  readonly statusChecks?: readonly { readonly type: string; readonly status?: string; readonly reason?: string }[];
  /**
   * Delete or replace a child of this kind even if data goes with it: a claim or a volume, a Namespace or a CRD that
   * holds other objects, or an owner of these. By default such a child is kept, and reported on its parent.
   * `trueup.dev/keep` and `trueup.dev/protect` hold in any case.
   */
  readonly allowDataLoss?: boolean;
}

/** Selects related objects. An object must match every field that is given, and an empty `names` selects nothing. */
export interface RelatedFilter {
  readonly names?: readonly string[];
  readonly labelSelector?: LabelSelector;
  /** The default is the parent's namespace, unless a `namespaceSelector` is given. */
  readonly namespace?: string;
  /** An empty selector selects every namespace. */
  readonly namespaceSelector?: LabelSelector;
}

type Kinds<K = Kind> = Readonly<Record<string, K>>;

/** For each name that you gave a kind: its objects by name, or by `namespace/name` outside the parent's namespace. */
type Objects<K extends Kinds> = { [Name in keyof K]: Partial<Record<string, Live<K[Name]>>> };

/** What `sync` and `finalize` are called with. */
export interface HookRequest<P extends Kind, C extends Kinds, R extends Kinds> {
  /** The `spec` has been parsed with its schema, so the schema's defaults are filled in. */
  parent: Live<P>;
  children: Objects<C>;
  related: Objects<R>;
  /** Aborted at the timeout, and when the controller stops. */
  signal: AbortSignal;
}

/** What a controller's hooks return. */
export interface HookResult<P extends Kind, C extends Kinds> {
  /** Every child that should exist. A child that is left out is deleted. */
  children: readonly { [Name in keyof C]: Desired<C[Name]> }[keyof C][];
  /** Its schema need not mention `conditions`. */
  status?: DesiredStatus<P> & { conditions?: unknown };
  /** Each is recorded as an Event on the parent, unless the previous result had the same one. */
  events?: readonly { type?: 'Normal' | 'Warning'; reason: string; message: string }[];
  /** Sync this parent again after so long, even if nothing changes. */
  resyncAfterSeconds?: number;
  /** From `finalize`: true removes the controller's finalizer, so that the parent can be deleted. */
  finalized?: boolean;
}

/** What a decorator's hooks return. */
export interface DecoratorResult<P extends Kind, C extends Kinds> extends Partial<HookResult<P, C>> {
  /** Labels and annotations to set on the parent. Null removes a key, and keys that are not mentioned stay. */
  labels?: Record<string, string | null>;
  annotations?: Record<string, string | null>;
}

interface CommonOptions<P extends Kind, C extends Kinds, R extends Kinds, Result> extends AdmissionFunctions<
  NoInfer<P>
> {
  readonly parent: P;
  readonly children?: C;
  /** Kinds that the hooks only read. A change to a selected object brings a sync of the parent. */
  readonly related?: R;
  /** Which objects of each related kind a parent needs. The default is all of them in the parent's namespace. */
  readonly select?: (parent: Live<P>) => { readonly [Name in keyof NoInfer<R>]?: RelatedFilter };
  readonly sync: (request: HookRequest<P, C, R>) => Result | Promise<Result>;
  /** Called in place of `sync` once the parent is being deleted, or no longer matches, until it returns `finalized`. */
  readonly finalize?: (request: HookRequest<P, C, R>) => Result | Promise<Result>;
  /** Sync every parent this often, even if nothing changes. */
  readonly resyncPeriodSeconds?: number;
  /** The time limit for each call of a hook. The default is 10. */
  readonly timeoutSeconds?: number;
  /** For `validate` and `mutate`, which get the requests for the parents that match its selectors. */
  readonly admission?: AdmissionSettings;
  /** What `trueup install controller` grants besides the rights that follow from the kinds. */
  readonly rbac?: readonly RbacRule[];
}

/** The options of `defineController`. */
export interface ControllerOptions<P extends Kind, C extends Kinds, R extends Kinds>
  extends CommonOptions<P, C, R, HookResult<P, C>>, ControllerSettings {}

interface ControllerSettings {
  /** The finalizer contains the name, so do not change it later. The default is the parent's plural. */
  readonly name?: string;
  /** The default, true, labels children with their parent's UID. With false, they must match the parent's `spec.selector`. */
  readonly generateSelector?: boolean;
  /** The dotted paths of the parent whose changes are rolled out child by child. The default is all of `spec`. */
  readonly revisionPaths?: readonly string[];
}

/** The options of `defineDecorator`. */
export interface DecoratorOptions<P extends Kind, C extends Kinds, R extends Kinds>
  extends CommonOptions<P, C, R, DecoratorResult<P, C>>, DecoratorSettings {}

interface DecoratorSettings {
  /** Marks this decorator's children, to tell them from those of other decorators of the same parent. */
  readonly name: string;
}

/**
 * A controller, as a file exports it for `trueup controller` to run. The type parameters carry its kinds to
 * `trueup/testing`. No member uses them, so that any controller can stand where another is expected.
 */
export interface Controller<_P extends Kind = Kind, _C extends Kinds = Kinds, _R extends Kinds = Kinds> {
  readonly 'trueup.dev/v1': 'CompositeController' | 'DecoratorController';
}

/** A controller that owns its parents: it makes their children, and writes their status. */
export function defineController<
  const P extends ParentKind,
  const C extends Kinds<ChildKind> = {},
  const R extends Kinds = {},
  const Synced = unknown,
  const Finalized = unknown,
  Clean = NoMistakes,
>(
  options: CommonOptions<P, C, R, AsInferred<HookResult<P, C>>> &
    ControllerSettings &
    CheckedHooks<HookRequest<P, C, R>, P, C, Synced, Finalized, Clean>,
): Controller<P, C, R> {
  return { ...options, 'trueup.dev/v1': 'CompositeController' };
}

/** A controller that adds children, labels or annotations to objects that something else owns. */
export function defineDecorator<
  const P extends ParentKind,
  const C extends Kinds<ChildKind> = {},
  const R extends Kinds = {},
  const Synced = unknown,
  const Finalized = unknown,
  Clean = NoMistakes,
>(
  options: CommonOptions<P, C, R, AsInferred<DecoratorResult<P, C>>> &
    DecoratorSettings &
    CheckedHooks<HookRequest<P, C, R>, P, C, Synced, Finalized, Clean>,
): Controller<P, C, R> {
  return { ...options, 'trueup.dev/v1': 'DecoratorController' };
}
