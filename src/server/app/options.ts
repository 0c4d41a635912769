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

/** Where a source of any kind is, and which version of it is asked for. The URL has no login. */
export function sourceAddressOf({ git, oci, chart, path }: SourceSpec): { url: string; ref?: string; path?: string } {
  const url = chart ? `${chart.repository}/${chart.name}` : ((git ?? oci)?.url ?? '');
  return { url: withoutLogin(url), ref: chart ? chart.version : (git ?? oci)?.ref, path };
}

/** For the log and `trueup status`. */
export function sourceNameOf(source: SourceSpec): string {
  const { url, ref, path } = sourceAddressOf(source);
  return url + (ref ? ` (${ref})` : '') + (path ? `, ${path}` : '');
}
