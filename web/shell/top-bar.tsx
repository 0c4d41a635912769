import { outage } from '../api/live.ts';
import { signOut } from '../api/session.ts';
import type { SessionDocument } from '../api/types.ts';
import { pagePath } from '../domain/paths.ts';
import { navigate, useParam, withQuery } from '../lib/router.ts';
import { useStore } from '../lib/store.ts';
import { capitalise } from '../lib/text.ts';
import { Icon } from '../ui/icon.tsx';
import { Shortcuts } from './shortcuts.tsx';
import { ThemeButton } from './theme.tsx';

export function TopBar({ session, screen, onSkip }: { session: SessionDocument; screen: string; onSkip: () => void }) {
  const screens = ['apps', 'dependencies', 'hub', ...(session.project ? ['project'] : [])];
  const pathOf = (name: string) => (name === 'apps' ? '/' : `/${name}`);
  const context = useParam('context') ?? session.context;
  const isDown = useStore(outage);
  return (
    <header class="top-bar">
      <button type="button" class="button skip" onClick={onSkip}>
        Skip to content
      </button>
      <a class="brand" href={pagePath('/')}>
        <Icon name="logo" />
        trueup
      </a>
      <nav aria-label="Main">
        {screens.map((name) => (
          <a key={name} href={pagePath(pathOf(name))} aria-current={name === screen ? 'page' : undefined}>
            {capitalise(name)}
          </a>
        ))}
      </nav>
      <div class="top-bar-end">
        <span class={`connection wide-only ${isDown ? 'warn' : 'good'}`}>{isDown ? 'Offline' : 'Live'}</span>
        {session.readOnly && <span class="tag">Read-only</span>}
        {session.contexts.length > 1 && (
          <select
            aria-label="Context"
            value={context}
            onChange={({ currentTarget }) => navigate(withQuery(pathOf(screen), { context: currentTarget.value }))}
          >
            {session.contexts.map((name) => (
              <option key={name} value={name}>
                {name}
              </option>
            ))}
          </select>
        )}
        {session.contexts.length === 1 && <span class="tag clip">{context}</span>}
        <span class="muted clip wide-only" title={session.groups.join(', ')}>
          {session.user}
        </span>
        <Shortcuts />
        <ThemeButton />
        {session.mode === 'server' && (
          <button
            type="button"
            class="button plain"
            aria-label="Sign out"
            title="Sign out"
            onClick={() => void signOut()}
          >
            <Icon name="leave" />
          </button>
        )}
      </div>
    </header>
  );
}
