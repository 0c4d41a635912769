// An app's row, with the one sentence about it that matters most. Pure.

import { plural } from '../../base/collections.ts';
import { describeRef, type ObjectRef } from '../../base/errors.ts';
import type { AppSummary } from '../../engine/index.ts';
import { conditionOf } from '../../objects/conditions.ts';
import {
  APP_REASONS,
  APP_SET_LABEL,
  dependenciesOf,
  sentenceOf,
  sourceAddressOf,
  type AppObject,
  type AppReason,
} from '../../server/index.ts';
import type { AppObjectSummary, AppRow } from '../api/types.ts';

/** An app in one cluster. */
export interface Deployed {
  readonly summary: AppSummary;
  readonly drift: readonly { readonly object: ObjectRef; readonly drift: string }[];
  /** The names of the fleet's clusters, as the app's parent records them. */
  readonly clusters: readonly string[];
}

export interface Finding {
  readonly attention: AppRow['attention'];
  readonly message: string;
}

interface RowSubject extends Pick<AppRow, 'id' | 'name' | 'namespace'> {
  readonly appObject?: AppObject | undefined;
  readonly deployed: Deployed | undefined;
  /** For a fleet: what has been found in its clusters, in place of what `deployed` says. */
  readonly findings?: readonly Finding[] | undefined;
}

const WORST_FIRST: readonly AppRow['attention'][] = ['trouble', 'waiting', 'busy', 'none'];
const NOT_DEPLOYED: Finding = { attention: 'waiting', message: 'nothing has been deployed yet' };

/** An App's status names the command that it waits for. The page has a button for that. */
const COMMAND = /`trueup ([\w-]+) [^`]*`/g;
const IN_WORDS: Partial<Record<string, string>> = {
  approve: 'approval',
  'allow-prune': 'permission',
  resume: 'it is resumed',
};
/** The page shows the time by itself. */
const SINCE = /^paused since \S+?Z/;

/** For an App whose objects are elsewhere, or hidden from the user. */
const STATES: Partial<Record<AppReason, Partial<Pick<AppSummary, 'health' | 'sync'>>>> = {
  Deployed: { health: 'healthy', sync: 'running' },
  Progressing: { health: 'progressing', sync: 'running' },
  Unhealthy: { health: 'degraded', sync: 'running' },
  ApplyFailed: { health: 'degraded', sync: 'failing' },
  Drifted: { sync: 'running' },
  Suspended: { sync: 'stopped' },
  Paused: { sync: 'paused' },
  SourceRefused: { sync: 'refused' },
  RolledBack: { sync: 'rolled-back' },
  AwaitingApproval: { sync: 'held' },
  DependencyNotReady: { sync: 'held' },
  OutsideWindow: { sync: 'held' },
  PruneHeld: { sync: 'held' },
};

/** Whether the app's row stays the same until one of its members or records changes. A Pod's change cannot alter it. */
export function isSettled({ summary, drift }: Deployed): boolean {
  return summary.health === 'healthy' && drift.length === 0;
}

export function worstOf<One extends Finding>(findings: readonly One[]): One | undefined {
  return WORST_FIRST.map((worst) => findings.find(({ attention }) => attention === worst)).find(Boolean);
}

export function rowOf({ id, name, namespace, appObject, deployed, findings }: RowSubject, now: number): AppRow {
  const own = appObject && summaryOf(appObject);
  const summary = deployed?.summary ?? {
    name,
    namespace,
    objects: 0,
    updated: undefined,
    created: appObject?.metadata.creationTimestamp,
    health: 'unknown',
    sync: own?.reason ? 'unknown' : 'none',
    commit: appObject?.status?.commit,
    ...STATES[own?.reason as AppReason],
  };
  const ofApp = appObject ? [findingOfApp(appObject, own?.reason as AppReason | undefined)] : [];
  const found = findings ?? (deployed ? [findingOf(deployed)] : []);
  // Only the sync's record says why it is paused.
  const candidates = deployed?.summary.sync === 'paused' ? [...found, ...ofApp] : [...ofApp, ...found];
  const { attention, message } = worstOf(candidates) ?? NOT_DEPLOYED;
  const clusters = appObject?.status?.clusters?.flatMap((cluster) => cluster.name || []) ?? deployed?.clusters ?? [];
  return {
    id,
    ...summary,
    age: `${Math.max(Math.floor((now - Date.parse(summary.created ?? '')) / 1000) || 0, 0)}s`,
    message: sentenceOf(message),
    attention,
    drifted: Boolean(deployed?.drift.length) || own?.reason === 'Drifted',
    dependsOn: appObject ? dependenciesOf(appObject) : [],
    clusters: clusters.length > 0 ? clusters : undefined,
    appObject: own,
  };
}

export function findingOf({ summary, drift }: Deployed): Finding {
  const { health, healthReason = '', sync, syncReason = '', objects } = summary;
  const [drifted] = drift;
  const trouble = (message: string): Finding => ({ attention: 'trouble', message });
  if (sync === 'dead') return trouble(`the sync is not running: ${syncReason}`);
  if (sync === 'refused' || sync === 'rolled-back' || sync === 'failing') return trouble(syncReason);
  if (health === 'degraded') return trouble(healthReason);
  if (drifted) {
    const others = drift.length > 1 ? `, like ${plural(drift.length - 1, 'other object')},` : '';
    return trouble(`${describeRef(drifted.object)}${others} has drifted: ${drifted.drift}`);
  }
  if (sync === 'paused') return { attention: 'waiting', message: syncReason.replace(SINCE, 'the app is paused') };
  if (sync === 'held') return { attention: 'waiting', message: syncReason };
  if (health === 'progressing') return { attention: 'busy', message: healthReason };
  if (health === 'healthy')
    return { attention: 'none', message: `the app is healthy, with ${plural(objects, 'object')} ready` };
  return { attention: 'none', message: `${health === 'unknown' ? 'its health is not known: ' : ''}${healthReason}` };
}

function findingOfApp({ status }: AppObject, reason: AppReason | undefined): Finding {
  if (!reason || !status?.message) return { attention: 'waiting', message: 'no server has reconciled this App yet' };
  const message = status.message.replace(COMMAND, (command, verb: string) => IN_WORDS[verb] ?? command);
  if (reason === 'Deployed') return { attention: 'none', message };
  if (reason === 'Progressing' || reason === 'Deleting') return { attention: 'busy', message };
  const isTrouble = reason === 'Drifted' || (APP_REASONS[reason] === 'Stalled' && reason !== 'PruneHeld');
  return { attention: isTrouble ? 'trouble' : 'waiting', message };
}

function summaryOf(app: AppObject): AppObjectSummary {
  const { metadata, spec, status } = app;
  return {
    namespace: metadata.namespace,
    name: metadata.name,
    reason: conditionOf(app, 'Ready')?.reason,
    source: sourceAddressOf(spec.source),
    attemptedCommit: status?.attemptedCommit,
    pendingPlan: status?.pendingPlan,
    appSet: metadata.labels?.[APP_SET_LABEL],
    isRemote: spec.kubeConfig !== undefined,
  };
}
