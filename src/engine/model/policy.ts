/** What a plan may do, and how it reacts. Plain data, so that a saved plan can store it. */
export interface Policy {
  /** Which existing objects are taken over. `unowned`: those that no other app, Helm release or controller manages. */
  readonly adopt: 'never' | 'unowned' | 'always';
  /** What happens to members that are no longer declared. `orphan` releases them from the app. */
  readonly prune: 'delete' | 'keep' | 'orphan';
  /** How unchanged objects are recognised: from their metadata where that is a proof, or always by a dry run. */
  readonly detect: 'metadata' | 'dry-run';
  /** When the cluster rejects a valid object. An invalid object always fails the whole plan. */
  readonly onRejection: 'fail-plan' | 'fail-object';
  /** Which missing Jobs count as completed, besides those that the inventory marks finished. */
  readonly missingJobs: 'recreate' | 'skip-ttl' | 'skip';
  /** With `skip`, a change of the app runs no hook, and counts as if they had all succeeded. */
  readonly hooks: 'run' | 'skip';
  /** Delete and create again the objects that cannot be changed in place. */
  readonly replace: boolean;
  /** Also remove fields that were added by hand with kubectl. */
  readonly revertEdits: boolean;
  /** Delete claims and volumes, and Namespaces and CRDs that hold other people's objects. */
  readonly allowDataLoss: boolean;
  readonly createNamespace: boolean;
  /** Search every kind for members, not only the kinds that the ApplySet parent lists. */
  readonly sweep: boolean;
  /** Where `trueup.dev/protect` is honoured, each as `KIND` or `KIND/NAME`. Undefined means everywhere. */
  readonly protectable?: readonly string[] | undefined;
}

type Switch = 'adopt' | 'prune' | 'orphan' | 'verify' | 'replace' | 'revertEdits' | 'skipHooks';

/** A policy as the library's options and the command line spell it. */
export type PolicyOptions = Pick<Policy, 'protectable'> & {
  readonly [Name in Switch | 'allowDataLoss' | 'createNamespace' | 'sweep']?: boolean | undefined;
};

export function policyOf(options: PolicyOptions = {}): Policy {
  const { replace = false, revertEdits = false, allowDataLoss = false, createNamespace = false } = options;
  return {
    adopt: options.adopt ? 'always' : 'unowned',
    prune: options.orphan ? 'orphan' : options.prune === false ? 'keep' : 'delete',
    detect: options.verify ? 'dry-run' : 'metadata',
    onRejection: 'fail-plan',
    missingJobs: 'recreate',
    hooks: options.skipHooks ? 'skip' : 'run',
    replace,
    revertEdits,
    allowDataLoss,
    createNamespace,
    sweep: options.sweep ?? false,
    protectable: options.protectable,
  };
}
