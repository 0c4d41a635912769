import { call } from '../api/client.ts';
import { useOrder } from '../api/use-order.ts';
import { appPath } from '../domain/paths.ts';
import { Problems } from '../domain/problems.tsx';
import { here, setParams, useParam } from '../lib/router.ts';
import { ACTIONS, pendingAction } from '../plan/actions.ts';
import { Icon } from '../ui/icon.tsx';
import { toast } from '../ui/toasts.tsx';
import type { AppProps } from './app-screen.tsx';
import { PauseDialog } from './pause-dialog.tsx';

/** Only what the server offers this user. The most pressing action is beside the verdict. */
export function AppActions({ id, app }: AppProps) {
  const { actions } = app;
  const isPausing = useParam('dialog') === 'pause' && actions.includes('pause');
  const order = useOrder();
  const refresh = async () => {
    const { answered } = await call('POST /api/v1/apps/{id}/refresh', { id, body: {} });
    toast(answered ? `${app.app} has read its source again.` : 'The refresh is requested. No server has answered yet.');
  };
  const planned = actions.filter((action) => action !== 'pause' && action !== 'refresh');
  return (
    <>
      <div class="actions">
        {actions.includes('refresh') && (
          <button type="button" class="button" aria-busy={order.isBusy} onClick={() => order.send(refresh)}>
            <Icon name="refresh" />
            Refresh
          </button>
        )}
        {actions.includes('pause') && (
          <a class="button" href={here({ dialog: 'pause' })}>
            <Icon name="pause" />
            Pause
          </a>
        )}
        {planned
          .filter((action) => action !== pendingAction(id, app))
          .map((action) => (
            <a key={action} class="button" href={appPath(id, 'plan', { action })}>
              <Icon name={ACTIONS[action].icon} />
              {ACTIONS[action].verb}
            </a>
          ))}
      </div>
      <Problems errors={order.failure?.problems} />
      {isPausing && <PauseDialog id={id} name={app.app} onClose={() => setParams({ dialog: undefined })} />}
    </>
  );
}
