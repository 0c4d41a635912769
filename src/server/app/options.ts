// An App's spec as the options of a sync. Pure.

import { durationOf } from '../../base/clock.ts';
import { TrueupError } from '../../base/errors.ts';
import { checkProtectable, policyOf } from '../../engine/index.ts';
import { withoutLogin } from '../../sources/index.ts';
import { DEFAULT_INTERVAL, type MaxPrune, type SyncOptions } from '../../sync/index.ts';
import type { AppObject, AppObjectSpec, SourceSpec } from '../api/types.ts';

/** Fewer than a command's, since all Apps share the server's connection. */
const CONCURRENCY = 16;
const SHORTEST_INTERVAL = 200;

export function syncOptionsOf(spec: AppObjectSpec): SyncOptions {
  const { wait, history, reportOnly, rollbackOnFailure } = spec;
  checkProtectable(spec.protectable);
  return {
    policy: policyOf(spec),
    wait,
    history,
    reportOnly,
    rollbackOnFailure,
    timeout: spec.timeout === undefined ? undefined : durationOf(spec.timeout) || undefined,
    maxPrune: maxPruneOf(spec.maxPrune),
    requiresApproval: spec.approval === 'manual',
    concurrency: CONCURRENCY,
  };
}

export function intervalOf({ interval = '' }: Pick<AppObjectSpec, 'interval'>): number {
  return Math.max(durationOf(interval) ?? DEFAULT_INTERVAL, SHORTEST_INTERVAL);
}

export function maxPruneOf(limit: AppObjectSpec['maxPrune']): MaxPrune | undefined {
  if (limit === undefined) return undefined;
  const [, amount, percent] = /^(\d{1,9})(%?)$/.exec(String(limit)) ?? [];
  if (amount) return percent ? { percent: Number(amount) } : { count: Number(amount) };
  throw new TrueupError({ code: 'InvalidApp', message: 'spec.maxPrune must be a whole number or a percentage' });
}

/** The name and the namespace of the app that an App runs. */
export function appOf({ metadata, spec }: AppObject): { app: string; namespace: string } {
  return { app: metadata.name, namespace: spec.namespace ?? metadata.namespace };
}

/** For the log and `trueup status`. */
export function describeSource({ git, oci, chart, path }: SourceSpec): string {
  const [url, ref] = chart
    ? [`${chart.repository}/${chart.name}`, chart.version]
    : [(git ?? oci)?.url, (git ?? oci)?.ref];
  return withoutLogin(url ?? '') + (ref ? ` (${ref})` : '') + (path ? `, ${path}` : '');
}
