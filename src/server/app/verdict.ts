// From what an App's syncs report, the one sentence that says why it is not deployed. Pure.

import { plural } from '../../base/collections.ts';
import { describeProblem, describeRef, hasCode, type Problem } from '../../base/errors.ts';
import {
  isWrite,
  wasRolledBackByHand,
  wasSourceRolledBack,
  type Action,
  type PendingPlan,
} from '../../engine/index.ts';
import type { ClusterReport, SyncReport } from '../../sync/index.ts';
import { APP_REASONS, type AppObject, type AppObjectStatus, type AppReason } from '../api/types.ts';
import { withFields } from '../hints.ts';

export interface Verdict extends Pick<
  AppObjectStatus,
  'commit' | 'attemptedCommit' | 'pendingPlan' | 'clusters' | 'refresh'
> {
  readonly reason: AppReason;
  /** With no capital and no full stop, so that a cluster's name can go before it. */
  readonly message: string;
}

/** What the sentences need to know of the App. */
export interface Subject {
  readonly app: string;
  /** What a version of its source is called. */
  readonly noun: 'commit' | 'version';
  readonly reportOnly: boolean;
}

export function describeProblems(problems: readonly Problem[]): string {
  const [first, ...others] = problems.map(withFields);
  const more = others.length > 0 ? ` (and ${plural(others.length, 'more problem')})` : '';
  return first ? `${describeProblem(first)}${first.hint ? `; ${first.hint}` : ''}${more}` : '';
}

export function describeVersion({ noun }: Pick<Subject, 'noun'>, version: string | undefined): string {
  return version ? `${noun} ${version.replace(/([0-9a-f]{8})[0-9a-f]{32,}$/, '$1')}` : 'the source';
}

/** The worst cluster's verdict. Undefined until every sync has compared its cluster with the source. */
export function verdictOf(subject: Subject, reports: readonly ClusterReport[]): Verdict | undefined {
  const verdicts = reports.map((report) => clusterVerdict(subject, report));
  const known = verdicts.filter((verdict) => verdict !== undefined);
  const [worst] = known.toSorted((a, b) => severityOf(b) - severityOf(a));
  if (!worst || (known.length < verdicts.length && APP_REASONS[worst.reason] !== 'Stalled')) return undefined;
  const [commit, ...others] = new Set(reports.map(({ sync }) => sync?.status.commit));
  const cluster = reports[verdicts.indexOf(worst)]?.target.name;
  const inFleet =
    worst.reason === 'Deployed'
      ? `all ${plural(reports.length, 'cluster')} are in sync, and ready`
      : `in ${cluster}, ${worst.message}`;
  return { ...worst, commit: others.length === 0 ? commit : undefined, message: cluster ? inFleet : worst.message };
}

/**
 * Where deleting the App must remove the app. A cluster that is down counts too, since it may have the app from before.
 * Empty if the App no longer names a context, and undefined while its sync has not started.
 */
export function clustersOf(reports: readonly ClusterReport[], { status }: AppObject): Verdict['clusters'] {
  const named = reports.flatMap(({ target, namespace = target.namespace }) =>
    target.context && namespace ? { name: target.name, context: target.context, namespace } : [],
  );
  return named.length > 0 || (reports.length > 0 && status?.clusters) ? named : undefined;
}

/** `Progressing` says less than any other reason for not being ready. */
function severityOf({ reason }: Verdict): number {
  return reason === 'Deployed' ? 0 : reason === 'Progressing' ? 1 : APP_REASONS[reason] === 'Stalled' ? 3 : 2;
}

function clusterVerdict(subject: Subject, { sync, obstacle, namespace, target }: ClusterReport): Verdict | undefined {
  if (obstacle) return { reason: obstacle.isFailure ? 'Unreachable' : 'Progressing', message: obstacle.message };
  if (!sync || sync.isProvisional) return undefined;
  const commandFor = (verb: string): string =>
    `\`trueup ${verb} -a ${subject.app} -n ${namespace}\`${target.context ? ` in the context ${target.context}` : ''}`;
  return sourceVerdict(subject, sync, commandFor) ?? objectsVerdict(subject, sync, commandFor);
}

type CommandFor = (verb: string) => string;

/** Undefined if the newest source has been accepted, and has had its first run. */
function sourceVerdict(
  subject: Subject,
  { status, hasNewSource, activity }: SyncReport,
  commandFor: CommandFor,
): Verdict | undefined {
  const { state, refused, waiting, problems } = status;
  const conflict = problems.find(({ code }) => code === 'AppConflict');
  if (conflict) return { reason: 'Conflict', message: conflict.message };
  if (state === 'paused') return { reason: 'Paused', message: `the app is paused, until ${commandFor('resume')}` };
  if (hasNewSource && !problems.some(({ code }) => code === 'WatchFailed'))
    return {
      reason: 'Progressing',
      message: activity ? `the run waits for ${activity}` : 'the source is being applied',
    };
  // The sync has the source rendered again by itself, as after a rollback by hand.
  if ((refused?.problems ?? problems).some(({ code }) => code === 'StaleRender'))
    return { reason: 'Progressing', message: 'another run has changed the app, so the source is rendered again' };
  if (refused) {
    const { commit: attemptedCommit } = refused;
    const isRolledBack = wasSourceRolledBack(status);
    const what = wasRolledBackByHand(status)
      ? 'was rolled back'
      : isRolledBack
        ? 'failed, and was rolled back'
        : hasCode(refused.problems, 'FetchFailed')
          ? 'is not available, and will be fetched again'
          : 'is refused';
    const causes = refused.problems.filter(({ code }, index) => index === 0 || code !== 'RolledBack');
    const message = `${describeVersion(subject, attemptedCommit)} ${what}: ${describeProblems(causes)}`;
    return { reason: isRolledBack ? 'RolledBack' : 'SourceRefused', message, attemptedCommit };
  }
  if (!waiting) return undefined;
  const { commit: attemptedCommit, plan } = waiting;
  const version = describeVersion(subject, attemptedCommit);
  if (waiting.reason !== 'AwaitingApproval' || !plan)
    return { reason: waiting.reason as AppReason, message: `${version} ${waiting.message}`, attemptedCommit };
  const pendingPlan = { id: plan.id, summary: summarise(plan) };
  const message = `${version} waits for ${commandFor(`approve ${plan.id}`)}, to ${pendingPlan.summary}`;
  return { reason: 'AwaitingApproval', message, attemptedCommit, pendingPlan };
}

function objectsVerdict(
  subject: Subject,
  { status, objects, drifted, isBusy }: SyncReport,
  commandFor: CommandFor,
): Verdict {
  const { problems, heldPrune } = status;
  if (problems.length > 0) return { reason: 'ApplyFailed', message: describeProblems(problems) };
  if (subject.reportOnly && drifted[0])
    return { reason: 'Drifted', message: `${describeRef(drifted[0])}${andOthers(drifted)} differs from the source` };
  if (heldPrune) {
    const message = `a prune of ${plural(heldPrune.count, 'object')} waits for ${commandFor('allow-prune')}`;
    return { reason: 'PruneHeld', message };
  }
  const unready = objects.filter(({ state }) => state !== 'ready');
  const first = unready.find(({ state }) => state === 'failed') ?? unready[0];
  if (first) {
    const what = `${describeRef(first.object)}${andOthers(unready)} ${first.state === 'failed' ? 'has' : 'is'} ${first.state}`;
    return {
      reason: first.state === 'failed' ? 'Unhealthy' : 'Progressing',
      message: [what, first.message].filter(Boolean).join(': '),
    };
  }
  if (isBusy) return { reason: 'Progressing', message: 'the source is being applied' };
  return { reason: 'Deployed', message: `the app is in sync, with ${plural(objects.length, 'object')} ready` };
}

function andOthers({ length }: readonly unknown[]): string {
  return length > 1 ? `, like ${plural(length - 1, 'other object')},` : '';
}

/** Such as `create 2, delete 1`. */
function summarise({ counts, hooks }: PendingPlan): string {
  const writes = Object.entries(counts).filter(([action, count]) => count > 0 && isWrite(action as Action));
  const parts = [
    ...writes.map(([action, count]) => `${action} ${count}`),
    ...(hooks.length > 0 ? [`run ${plural(hooks.length, 'hook')}`] : []),
  ];
  return parts.join(', ') || 'record a revision';
}
