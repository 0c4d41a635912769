import type { ApiError } from '../../kube/api-error.ts';
import type { Resource } from '../../kube/resource.ts';
import type { ApiResponse } from '../../kube/rest-client.ts';
import type { Writer } from '../../kube/writer.ts';
import type { Origin } from '../../objects/origin.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Protection } from '../guards/protection.ts';
import type { SkipReason } from '../model/live-object.ts';

/** What to do about one desired object. */
export interface WriteStep {
  readonly action: 'create' | 'update' | 'adopt' | 'replace' | 'unchanged';
  readonly desired: { readonly resource: Resource; readonly object: KubeObject; readonly origin?: Origin | undefined };
  /** The object as it was read. */
  readonly live?: KubeObject | undefined;
  /** For `replace`: what the old object owns stays, for the new one to adopt. */
  readonly orphans?: boolean | undefined;
  /** Set by a diff that has found the object protected. */
  readonly protectedBy?: SkipReason | undefined;
}

/** What a `ResourceManager` lends to a strategy. */
export interface StrategyContext {
  readonly writer: Writer;
  readonly protection: Protection;
}

/** One try at a step. */
export interface Attempt<Step> {
  /** The step that the caller passed, which `retry` may since have replaced. */
  readonly planned: Step;
  readonly conflicts: number;
  /** How many tries have failed so far, for any reason, and when the first did. */
  readonly failures: number;
  readonly failingSince?: number | undefined;
  /** The object that is being replaced has been deleted, but is still there. */
  readonly isTerminating?: boolean;
}

/** A way of turning a desired object into requests. It deletes nothing, and is called only once the guards agree. */
export interface Strategy<Input, Step extends WriteStep> {
  /** Reads and dry-runs, and writes nothing. */
  diff(context: StrategyContext, input: Input): Promise<Step>;
  write(context: StrategyContext, step: Step, attempt: Attempt<Step>): Promise<ApiResponse<KubeObject>>;
  /** The step to try after a rejection, if any. A strategy without this leaves conflicts to its caller. */
  retry?(context: StrategyContext, step: Step, error: ApiError, attempt: Attempt<Step>): Promise<Step | undefined>;
}

export const MOST_CONFLICTS = 12;
/** After this many, an object's status is changing faster than we can read and write; its UID alone guards the write. */
export const CONFLICTS_BEFORE_RELAXING = 3;
/** The server's caches take a moment to learn of a new CRD, schema, role or ServiceAccount. */
export const CACHE_DELAY = 5000;
/** How long a policy or a webhook may go on refusing after it has been changed or removed. */
export const ADMISSION_DELAY = 10_000;
