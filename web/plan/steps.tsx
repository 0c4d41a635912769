import type { Change } from '../api/types.ts';
import { bad, busy, CLUSTER, good, lookOf, none, queued, warning } from '../domain/looks.ts';
import { ObjectName } from '../domain/object-name.tsx';
import { objectKey } from '../domain/paths.ts';
import { capitalise } from '../lib/text.ts';
import { More, useFirst } from '../ui/more.tsx';
import { Status, type Look } from '../ui/status.tsx';
import { Sign } from './change-list.tsx';
import type { SyncStep } from './sync-progress.ts';
import { stepKey, type Run } from './use-run.ts';
import { CHANGES, isWrite, type ClusterPlan } from './words.ts';

interface Props {
  plan: ClusterPlan;
  run: Run;
  /** Set if a sync does the writing, and the run therefore reports no step. */
  bySync: ((change: Change) => SyncStep) | undefined;
}

type State = [Look, detail?: string | undefined];

/** What has become of each write and each hook in one cluster. */
export function Steps({ plan: { cluster, namespace: home, changes = [] }, run, bySync }: Props) {
  const writes = changes
    .filter(({ action }) => isWrite(action))
    .map((change) => ({
      object: change.object,
      sign: CHANGES[change.action],
      state: bySync ? syncState(bySync(change)) : reportedState(run, stepKey(cluster, change.object)),
    }));
  const hooks = [...run.steps]
    .filter(([, event]) => event.type === 'hook' && event.cluster === cluster)
    .map(([key, { object }]) => ({
      object,
      sign: { sign: '*', tone: 'busy', verb: 'hook' } as const,
      state: reportedState(run, key),
    }));
  const steps = [...writes, ...hooks];
  const finished = steps.filter(({ state: [{ tone }] }) => tone === 'good').length;
  const [shown, rest] = useFirst(
    steps.toSorted((a, b) => Number(b.state[0].tone === 'bad') - Number(a.state[0].tone === 'bad')),
    50,
  );
  const progress = cluster ? run.clusters.get(cluster) : undefined;
  if (steps.length === 0 && !cluster) return null;
  return (
    <div class="card changes" role="group" aria-label={`Progress ${cluster}`.trim()}>
      <h3>
        {cluster || 'Objects'}
        {progress && <Status look={CLUSTER[progress.state]} pill />}
        {steps.length > 0 && (
          <span class="steps-done muted">
            {finished} of {steps.length}
            <progress aria-label="Done" value={finished} max={steps.length} />
          </span>
        )}
      </h3>
      <ul>
        {shown.map(({ object, sign, state: [look, detail] }) => (
          <li key={objectKey(object)} class="change-head step">
            <Sign {...sign} />
            <ObjectName object={object} home={home} />
            <span class="muted">{detail}</span>
            <Status look={look} />
          </li>
        ))}
      </ul>
      <More {...rest} />
    </div>
  );
}

function reportedState({ steps, done }: Run, key: string): State {
  const event = steps.get(key);
  if (!event) return [done ? none('Not written') : queued('Queued')];
  if (event.type === 'waiting') return [done ? warning('Not ready') : busy('Waiting'), event.message];
  if (event.type === 'settled') return [good(capitalise(event.state))];
  if (event.type === 'hook')
    return [
      { running: busy, succeeded: good, failed: bad }[event.state](capitalise(event.state)),
      event.log?.join('\n') ?? event.event,
    ];
  if (event.state === 'done') return [good(capitalise(CHANGES[event.action].past))];
  return [(event.state === 'failed' ? bad : warning)(capitalise(event.state)), event.reason];
}

function syncState(step: SyncStep): State {
  if (typeof step === 'string') return [{ queued, writing: busy, gone: good }[step](capitalise(step))];
  return 'failure' in step ? [bad('Failed'), step.failure] : [lookOf(step), step.message];
}
