// Runs `validate` and `mutate` with no cluster.

import { TrueupError } from '../base/errors.ts';
import type { Admission, AdmissionRequest } from '../compose/admission/define.ts';
import { admitOffline, DEFAULT_USER } from '../compose/admission/offline.ts';
import { admissionHooksOf, isAdmission, typeMetaHeldBy } from '../compose/admission/options.ts';
import type { Controller } from '../compose/in-process/define.ts';
import { definitionFromModule } from '../compose/in-process/definition.ts';
import type { Kind, Live } from '../compose/in-process/kinds.ts';
import { asSent, resourceFor } from '../compose/offline.ts';
import type { KindRule } from '../kube/kind-resolver.ts';
import { refOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { completed, invalidArgument } from './given.ts';
import type { DeepPartial, GivenParent } from './types.ts';

type GivenObject<K extends Kind> = GivenParent<K> | DeepPartial<Live<K>>;

/** A request, as a client would send it. Only the fields that the hooks read are needed. */
export interface AdmissionInput<K extends Kind> {
  /** A namespaced one is in `default`, unless it says otherwise. For `DELETE`, the stored object. */
  readonly object: GivenObject<K>;
  readonly oldObject?: GivenObject<K> | undefined;
  /** The default is `UPDATE` with an `oldObject`, and otherwise `CREATE`, or a subresource's only operation. */
  readonly operation?: AdmissionRequest<K>['operation'] | undefined;
  readonly user?: Partial<AdmissionRequest<K>['user']> | undefined;
  readonly dryRun?: boolean | undefined;
  /** Whole objects: the Namespace for a `namespaceSelector`, and the CRD of a cluster-scoped kind. */
  readonly objects?: readonly object[] | undefined;
}

/** What the client would be told, and what would be stored. */
export interface AdmissionOutput<K extends Kind> {
  readonly allowed: boolean;
  readonly denials: string[];
  readonly warnings: string[];
  /** After `mutate`. */
  readonly object: Live<K>;
  /** Why the API server would not call the hooks for this request, if it would call none. */
  readonly skipped: string | undefined;
}

/** Calls `mutate` and then `validate`, as the API server would. Rejects if one throws or times out, whatever its failure policy. */
export async function runAdmission<K extends Kind>(
  owner: Controller<K> | Admission<K>,
  input: NoInfer<AdmissionInput<K>>,
): Promise<AdmissionOutput<K>> {
  const hooks = admissionHooksOf(owner);
  const [hook] = hooks;
  if (!hook) throw invalidArgument('the controller has neither validate nor mutate');
  const others = (input.objects ?? []).map((object, index) => completed(object, `objects[${index}]`));
  const known = [...others, ...(isAdmission(owner) ? [] : definitionFromModule(owner).crds)];
  const resolve = (rule: KindRule) => resourceFor(hook.subresource ? hook.rule : rule, known);
  const sent = (given: unknown, what: string): KubeObject =>
    asSent(completed(given, what, typeMetaHeldBy(hook)), resolve, 'default');

  const { operation = input.oldObject ? 'UPDATE' : hook.subresource ? (hook.operations[0] ?? 'CREATE') : 'CREATE' } =
    input;
  if ((operation === 'UPDATE') !== (input.oldObject !== undefined))
    throw invalidArgument(input.oldObject ? `${operation} has no oldObject` : 'UPDATE needs an oldObject');
  const request = {
    operation,
    object: sent(input.object, 'object'),
    oldObject: input.oldObject && sent(input.oldObject, 'oldObject'),
    user: { ...DEFAULT_USER, ...input.user },
    dryRun: input.dryRun ?? false,
  };
  const { object, calls } = await admitOffline(hooks, request, others);

  const verdicts = calls.flatMap(({ verdict }) => verdict ?? []);
  const { failure, thrown: cause } = verdicts.find((verdict) => verdict.failure) ?? {};
  if (failure) {
    const error = new TrueupError(failure.map((problem) => ({ object: refOf(object), ...problem })));
    throw Object.assign(error, cause !== undefined && { cause });
  }
  const denials = verdicts.flatMap((verdict) => verdict.denials);
  return {
    allowed: denials.length === 0,
    denials,
    warnings: verdicts.flatMap((verdict) => verdict.warnings),
    object: object as Live<K>,
    skipped: verdicts.length === 0 ? calls.at(-1)?.skipped : undefined,
  };
}
