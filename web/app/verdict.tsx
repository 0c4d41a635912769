import type { AppDocument, ObjectStatus } from '../api/types.ts';
import { ATTENTION, DRIFTED } from '../domain/looks.ts';
import { appPath, objectPath } from '../domain/paths.ts';
import { ACTIONS, pendingAction } from '../plan/actions.ts';
import { Callout } from '../ui/callout.tsx';
import { Icon } from '../ui/icon.tsx';
import { Prose } from '../ui/prose.tsx';
import type { AppProps } from './app-screen.tsx';
import { clustersOf, findObject } from './clusters.ts';

interface Step {
  readonly label: string;
  readonly href: string;
  readonly isPrimary?: boolean;
}

/** What shows the cause of trouble best, in the order in which the sentence chooses one. */
const EVIDENCE: { label: string; view: string; isIt: (status: ObjectStatus) => boolean }[] = [
  {
    label: 'See the log',
    view: 'logs',
    isIt: ({ object, state, message }) => object.kind === 'Pod' && state === 'failed' && message.includes('exited'),
  },
  { label: 'See the Events', view: 'events', isIt: ({ state }) => state === 'failed' },
  { label: 'See the drift', view: 'drift', isIt: (status) => Boolean(status.drift) && !status.protected },
];

/** The sentence that says why an app is not deployed or not healthy, and the steps that would help. */
export function Verdict({ id, app, offersPlan }: AppProps & { offersPlan: boolean }) {
  const { attention, drifted, health, message } = app.summary;
  const { tone, icon } = drifted && health !== 'degraded' ? DRIFTED : ATTENTION[attention];
  const steps = [attention === 'trouble' && evidenceOf(app), offersPlan && planOf(id, app)].flatMap(
    (step) => step || [],
  );
  const links = steps.map(({ label, href, isPrimary }) => (
    <a key={label} class={isPrimary ? 'button primary' : 'button'} href={href}>
      {label}
      <Icon name="arrow" />
    </a>
  ));
  return (
    <Callout tone={tone} icon={icon} action={links.length > 0 && links}>
      <p class="verdict" role="status">
        <Prose text={message} />
      </p>
    </Callout>
  );
}

function evidenceOf(app: AppDocument): Step | undefined {
  for (const { label, view, isIt } of EVIDENCE)
    for (const { cluster, objects = [] } of clustersOf(app)) {
      const found = findObject(objects, isIt);
      if (found) return { label, href: objectPath(found.object, { cluster, view }) };
    }
  return undefined;
}

function planOf(id: string, app: AppDocument): Step | undefined {
  const action = pendingAction(id, app);
  if (!action) return undefined;
  const isPrimary = app.actions.includes(action);
  return {
    label: isPrimary ? ACTIONS[action].offer : 'View the plan',
    href: appPath(id, 'plan', { action }),
    isPrimary,
  };
}
