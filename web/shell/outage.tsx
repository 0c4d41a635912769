import { outage } from '../api/live.ts';
import type { SessionDocument } from '../api/types.ts';
import { useStore } from '../lib/store.ts';
import { Callout } from '../ui/callout.tsx';

export function OutageBanner({ session }: { session: SessionDocument }) {
  const down = useStore(outage);
  if (!down) return null;
  const retry = (
    <button type="button" class="button" onClick={down.retry}>
      Try now
    </button>
  );
  return (
    <Callout tone="warn" icon="offline" role="alert" action={retry}>
      <strong>Disconnected.</strong> What you see may be out of date.{' '}
      {session.mode === 'local' ? (
        <>
          If <code>trueup ui</code> has stopped, start it again and open the address that it prints.
        </>
      ) : (
        'The page catches up by itself once the server is back.'
      )}
    </Callout>
  );
}
