import { ATTENTION, DRIFTED } from '../domain/looks.ts';
import { appPath } from '../domain/paths.ts';
import { ACTIONS, pendingAction } from '../plan/actions.ts';
import { Callout } from '../ui/callout.tsx';
import { Icon } from '../ui/icon.tsx';
import { Prose } from '../ui/prose.tsx';
import type { AppProps } from './app-screen.tsx';

/** The sentence that says why an app is not deployed or not healthy, and the step that would help. */
export function Verdict({ id, app, offersPlan }: AppProps & { offersPlan: boolean }) {
  const { attention, drifted, health, message } = app.summary;
  const { tone, icon } = drifted && health !== 'degraded' ? DRIFTED : ATTENTION[attention];
  const action = offersPlan ? pendingAction(id, app) : undefined;
  const isOffered = action !== undefined && app.actions.includes(action);
  const link = action && (
    <a class={isOffered ? 'button primary' : 'button'} href={appPath(id, 'plan', { action })}>
      {isOffered ? ACTIONS[action].offer : 'View the plan'}
      <Icon name="arrow" />
    </a>
  );
  return (
    <Callout tone={tone} icon={icon} action={link}>
      <p class="verdict" role="status">
        <Prose text={message} />
      </p>
    </Callout>
  );
}
