import type { SessionDocument } from '../api/types.ts';
import { AppScreen } from '../app/app-screen.tsx';
import { AppsScreen } from '../apps/apps-screen.tsx';
import { ProjectScreen } from '../apps/project-screen.tsx';
import { DependenciesScreen } from '../dependencies/dependencies-screen.tsx';
import { isProject, pagePath } from '../domain/paths.ts';
import { HubScreen } from '../fleet/hub-screen.tsx';
import { Empty } from '../ui/empty.tsx';

export interface Route {
  /** The item of the top bar that it belongs to. */
  readonly screen: string;
  readonly app?: string;
  readonly tab?: string | undefined;
}

export function routeOf(pathname: string): Route {
  const [, app, tab] = /^\/apps\/([^/]+\/[^/]+)(?:\/(\w+))?\/?$/.exec(pathname) ?? [];
  if (app) return { screen: isProject(app) ? 'project' : 'apps', app, tab };
  return { screen: pathname.replace(/^\/|\/$/g, '') || 'apps' };
}

export function Screen({ route: { screen, app, tab }, session }: { route: Route; session: SessionDocument }) {
  if (app) return <AppScreen id={app} tab={tab} />;
  if (screen === 'apps') return <AppsScreen />;
  if (screen === 'dependencies') return <DependenciesScreen />;
  if (screen === 'hub') return <HubScreen />;
  if (screen === 'project' && session.project) return <ProjectScreen project={session.project} />;
  return (
    <Empty icon="search" title="There is no such page">
      <p>Check the address, or start from the list.</p>
      <a class="button" href={pagePath('/')}>
        Show all apps
      </a>
    </Empty>
  );
}
