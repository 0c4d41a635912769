import { groupBy } from '../../base/collections.ts';
import type { SyncTarget } from '../options.ts';

export interface Gauges {
  readonly states: readonly { readonly state: string }[];
  readonly isRefused: boolean;
  readonly isPaused: boolean;
  readonly heldPrunes: number;
}

export type SyncMetrics = ReturnType<typeof registerMetrics>;

export function registerMetrics({ runtime, app, cluster, client: { signal } }: SyncTarget, read: () => Gauges) {
  // Not `namespace`: Prometheus uses that label for the namespace of the Pod that it scrapes.
  const labels = { app: app.name, app_namespace: app.namespace, ...(cluster && { cluster }) };
  const names = (...more: string[]): string[] => ['app', 'app_namespace', 'cluster', ...more];
  const single = (name: string, help: string, value: (gauges: Gauges) => number | boolean): void =>
    runtime.gauge(`trueup_sync_${name}`, help, names(), () => [[labels, Number(value(read()))]], signal);

  single('source_refused', 'Whether the latest version of the source is refused.', ({ isRefused }) => isRefused);
  single('paused', 'Whether the app is paused.', ({ isPaused }) => isPaused);
  single('held_prunes', 'Objects whose prune is held back until somebody allows it.', ({ heldPrunes }) => heldPrunes);
  const byState = () =>
    [...groupBy(read().states, ({ state }) => state)].map(
      ([state, some]) => [{ ...labels, state }, some.length] as const,
    );
  runtime.gauge('trueup_sync_objects', 'Declared objects, by state.', names('state'), byState, signal);
  const changes = runtime.counter(
    'trueup_sync_changes_total',
    'Changes made by runs over the whole app.',
    names('action'),
  );
  const runs = runtime.counter('trueup_sync_runs_total', 'Runs over the whole app.', names('result'));
  const drift = runtime.counter(
    'trueup_sync_drift_total',
    'Drift that was detected, by outcome.',
    names('kind', 'result'),
  );
  const repairs = runtime.histogram(
    'trueup_sync_repair_seconds',
    'The time from detecting drift to repairing it.',
    names(),
  );
  return {
    countChange: (action: string) => changes.inc({ ...labels, action }),
    countRun: (result: string) => runs.inc({ ...labels, result }),
    countDrift: (kind: string, result: 'reported' | 'failed' | 'repaired') => drift.inc({ ...labels, kind, result }),
    observeRepair: (milliseconds: number) => repairs.observe(labels, milliseconds / 1000),
  };
}
