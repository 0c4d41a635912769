// Completes the syncs' verdict on an App with what only its worker knows: the versions of the source that it has seen,
// and the Apps that it depends on.

import { conditionOf, trueCondition } from '../../objects/conditions.ts';
import type { ClusterReport } from '../../sync/index.ts';
import type { AppObject } from '../api/types.ts';
import type { UnmetDependency } from './dependencies.ts';
import type { RenderLoop } from './render-loop.ts';
import { clustersOf, describeVersion, verdictOf, type Subject, type Verdict } from './verdict.ts';

export interface WorkerState {
  /** The generation that the worker runs, with the status that it had when the worker started. */
  readonly app: AppObject;
  /** Undefined until the worker has connected. */
  readonly source: RenderLoop | undefined;
  readonly reports: readonly ClusterReport[];
  /** Why the sync could not be started. */
  readonly failure: Verdict | undefined;
  readonly unmetDependency: () => UnmetDependency | undefined;
}

interface WorkerVerdict {
  /** Undefined while the stored status should stand. */
  readonly verdict?: Verdict | undefined;
  /** The source must be rendered again once the dependencies are ready. */
  readonly waitsForDependency?: true;
}

/** `stored` is the App as it is now. */
export function workerVerdict(state: WorkerState, stored: AppObject): WorkerVerdict {
  const { app, source, reports, failure } = state;
  const subject = subjectOf(app);
  const found = failure ?? verdictOf(subject, reports);
  if (!found) return { verdict: startingVerdict(state, stored) };

  // A refusal from before the dependency was ready is out of date, and receivers would be told of it as a failure.
  const wasWaiting = conditionOf(stored, 'Ready')?.reason === 'DependencyNotReady';
  if (wasWaiting && found.reason === 'SourceRefused' && source?.isOutdated) return {};
  const unmet = state.unmetDependency();
  // Until the sync has planned again, it still names the dependency that it first waited for.
  if (found.reason === 'DependencyNotReady' && !unmet && wasWaiting) return {};
  const verdict = { ...found, ...versionsOf(state, found, stored, unmet), clusters: clustersOf(reports, stored) };

  // The sync accepts at once a version that renders the same objects. Reporting that version as deployed would let this
  // App's dependents go ahead of its dependencies.
  const isNew = verdict.attemptedCommit !== stored.status?.attemptedCommit || wasWaiting;
  const isHeld = found.reason === 'Deployed' ? isNew : ['SourceRefused', 'DependencyNotReady'].includes(found.reason);
  if (!unmet || !isHeld) return { verdict };
  // Only before its first deployment can an App's refusal be blamed on the lack of what the dependency brings.
  if (found.reason === 'SourceRefused' && (stored.status?.commit || !source?.version))
    return { verdict, waitsForDependency: true };
  const message = `${describeVersion(subject, verdict.attemptedCommit)} ${unmet.message}`;
  return { verdict: { ...verdict, reason: 'DependencyNotReady', message }, waitsForDependency: true };
}

function subjectOf({ metadata, spec }: AppObject): Subject {
  return { app: metadata.name, noun: spec.source.git ? 'commit' : 'version', reportOnly: spec.reportOnly ?? false };
}

/** After a restart the stored status stands. A new App that only waits for its turn gets no status yet. */
function startingVerdict({ app, source, reports }: WorkerState, stored: AppObject): Verdict | undefined {
  const isNewGeneration = stored.status?.observedGeneration !== app.metadata.generation;
  if (!isNewGeneration || (source && !source.isFetching && !source.isRendering)) return undefined;
  const clusters = clustersOf(reports, stored);
  return { reason: 'Progressing', message: 'the source is being fetched and rendered', clusters };
}

function versionsOf(
  state: WorkerState,
  found: Verdict,
  stored: AppObject,
  unmet: UnmetDependency | undefined,
): Pick<Verdict, 'commit' | 'attemptedCommit' | 'refresh'> {
  const { source } = state;
  const { attemptedCommit: tried = source?.renderedVersion } = found;
  const isInStep = tried !== undefined && tried === found.commit && tried === source?.renderedVersion;
  const attemptedCommit = (isInStep && resumedCommit(state)) || tried;
  // Even a commit that does not touch the App is reported only once its dependencies have reached that commit.
  const newest = unmet && attemptedCommit === stored.status?.attemptedCommit ? undefined : source?.version;
  return {
    attemptedCommit,
    commit: isInStep ? newest : found.commit,
    refresh: found.reason === 'Progressing' && !isInStep ? undefined : source?.answered,
  };
}

/** A new worker cannot tell which commit last touched the App. If it has nothing to change, the stored one did. */
function resumedCommit({ app, source, reports }: WorkerState): string | undefined {
  const isFirstRendering = source?.renderedVersion === source?.firstVersion;
  const isAsLeft = isFirstRendering && !reports.some(({ sync }) => sync?.hasChangedApp);
  return isAsLeft && trueCondition(app, 'Ready') ? app.status?.attemptedCommit : undefined;
}
