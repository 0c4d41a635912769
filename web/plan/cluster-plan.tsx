import type { AppDocument, Change, PlanDocument, PlannedHook } from '../api/types.ts';
import { ObjectName } from '../domain/object-name.tsx';
import { sentence } from '../lib/text.ts';
import { Callout } from '../ui/callout.tsx';
import { Empty } from '../ui/empty.tsx';
import { Icon } from '../ui/icon.tsx';
import { ChangeList, Sign } from './change-list.tsx';
import { describeCounts, plansOf, type Action, type ClusterPlan } from './words.ts';

export function ClusterPlans({ plan, waves = [] }: { plan: PlanDocument; waves: AppDocument['waves'] }) {
  const waveOf = ({ cluster }: ClusterPlan) => waves.findIndex(({ clusters }) => clusters.includes(cluster)) + 1;
  const plans = plansOf(plan).toSorted((a, b) => (waveOf(a) || waves.length + 1) - (waveOf(b) || waves.length + 1));
  if (!plan.errors?.length && plans.every((one) => !one.hasChanges && !one.reason && !one.counts?.keep))
    return (
      <div class="card">
        <Empty icon="ok" title="Nothing would change">
          <p>Every object is already as this plan wants it.</p>
        </Empty>
      </div>
    );
  if (!plan.clusters) return <Sections plan={{ ...plan, cluster: '' }} />;
  return (
    <>
      {plans.map((one) => (
        <details key={one.cluster} class="cluster-plan" open={plans.length <= 5 || Boolean(one.reason)}>
          <summary>
            <Icon name="chevron" />
            <strong>{one.cluster}</strong>
            {waves.length > 1 && waveOf(one) > 0 && <span class="tag">Wave {waveOf(one)}</span>}
            <span class="muted">{one.reason ? 'unreachable' : describeCounts([one.counts], 'future')}</span>
          </summary>
          <div class="stack">
            <Sections plan={one} />
          </div>
        </details>
      ))}
    </>
  );
}

/** Deletions come first and apart, so that a long plan cannot bury them. */
function Sections({ plan }: { plan: ClusterPlan }) {
  const { namespace: home, changes = [], hooks = [], isShortened, reason } = plan;
  const those = (...actions: Action[]): Change[] => changes.filter(({ action }) => actions.includes(action));
  const isFirst = ({ event }: PlannedHook) => event.startsWith('pre-');
  return (
    <>
      {reason && (
        <Callout tone="bad" icon="offline">
          {sentence(reason)}
        </Callout>
      )}
      {isShortened && (
        <Callout tone="quiet" icon="info">
          This plan is too large to store whole, so it lacks its fields. <code>trueup diff</code> shows them all.
        </Callout>
      )}
      <ChangeList title="Deletions" isDanger changes={those('delete', 'replace')} home={home} />
      <Hooks title="Hooks that run first" hooks={hooks.filter(isFirst)} home={home} />
      <ChangeList title="Changes" changes={those('create', 'update', 'adopt')} home={home} />
      <Hooks title="Hooks that run afterwards" hooks={hooks.filter((hook) => !isFirst(hook))} home={home} />
      <ChangeList title="Kept" changes={those('keep', 'release')} home={home} />
    </>
  );
}

function Hooks({ title, hooks, home }: { title: string; hooks: readonly PlannedHook[]; home: string | undefined }) {
  if (hooks.length === 0) return null;
  return (
    <div class="card changes" role="group" aria-label={title}>
      <h3>
        {title} <span class="count">{hooks.length}</span>
      </h3>
      <ul>
        {hooks.map(({ object, event, component }, index) => (
          <li key={index} class="change-head">
            <Sign sign="*" tone="busy" verb="hook" />
            <ObjectName object={object} home={home} />
            <span class="muted">
              {event}
              {component && ` of ${component}`}
              {event === 'on-failure' && ', only if the run fails'}
            </span>
          </li>
        ))}
      </ul>
    </div>
  );
}
