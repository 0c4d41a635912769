import { useEffect, useRef } from 'preact/hooks';
import { Failure, session } from '../api/client.ts';
import { useEventStream } from '../api/live.ts';
import type { SessionDocument } from '../api/types.ts';
import { Problems } from '../domain/problems.tsx';
import { useAddress } from '../lib/router.ts';
import { useStore } from '../lib/store.ts';
import { Loading } from '../ui/loading.tsx';
import { Toasts } from '../ui/toasts.tsx';
import { OutageBanner } from './outage.tsx';
import { routeOf, Screen } from './screen.tsx';
import { SignIn } from './sign-in.tsx';
import { TopBar } from './top-bar.tsx';

export function Root() {
  const state = useStore(session);
  if (state && !(state instanceof Failure)) return <Shell session={state} />;
  return <main class="alone">{state ? <SignIn failure={state} /> : <Loading what="Connecting" />}</main>;
}

function Shell({ session }: { session: SessionDocument }) {
  const { pathname, searchParams } = useAddress();
  const route = routeOf(pathname);
  const context = searchParams.get('context') ?? undefined;
  useEventStream({ context, app: route.app, hub: route.screen === 'hub' ? 'true' : undefined });

  const main = useRef<HTMLElement>(null);
  const focusMain = () => main.current?.focus({ preventScroll: true });
  // The link that led here may be gone, and the focus with it.
  const shown = useRef(pathname);
  useEffect(() => {
    if (shown.current !== pathname && document.activeElement === document.body) focusMain();
    shown.current = pathname;
  }, [pathname]);

  return (
    <>
      <TopBar session={session} screen={route.screen} onSkip={focusMain} />
      <main ref={main} class="stack" tabIndex={-1}>
        <OutageBanner session={session} />
        <Problems warnings={route.screen === 'apps' && !route.app ? session.warnings : []} />
        <Screen key={`${context} ${route.app}`} route={route} session={session} />
      </main>
      <Toasts />
    </>
  );
}
