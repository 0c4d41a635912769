import { live } from '../api/live.ts';
import type { AppDocument } from '../api/types.ts';
import { HEALTH, DRIFTED, SYNC } from '../domain/looks.ts';
import { appPath, isProject, pagePath, type AppTab } from '../domain/paths.ts';
import { Problems } from '../domain/problems.tsx';
import { Result } from '../domain/result.tsx';
import { FleetTab } from '../fleet/fleet-tab.tsx';
import { HistoryTab } from '../history/history-tab.tsx';
import { useStore } from '../lib/store.ts';
import { capitalise } from '../lib/text.ts';
import { useTitle } from '../lib/title.ts';
import { ObjectDrawer } from '../object/object-drawer.tsx';
import { pendingAction } from '../plan/actions.ts';
import { PlanTab } from '../plan/plan-tab.tsx';
import { Status } from '../ui/status.tsx';
import { Tabs } from '../ui/tabs.tsx';
import { AppActions } from './app-actions.tsx';
import { AppFacts } from './app-facts.tsx';
import { ObjectsTab } from './objects-tab.tsx';
import { Verdict } from './verdict.tsx';

const TABS = { fleet: FleetTab, objects: ObjectsTab, plan: PlanTab, history: HistoryTab };

export interface AppProps {
  id: string;
  app: AppDocument;
}

export function AppScreen({ id, tab }: { id: string; tab: string | undefined }) {
  const loaded = useStore(live.app);
  const [scope = '', name = ''] = id.split('/');
  useTitle(tab ? `${capitalise(tab)} · ${name}` : name);
  const app = loaded.document;
  return (
    <>
      <div class="page-head">
        <h1>
          <a class="crumb" href={isProject(id) ? pagePath('/project') : pagePath('/', { namespace: scope })}>
            {isProject(id) ? (app?.app ?? 'Project') : scope}
          </a>{' '}
          {name}
        </h1>
        {app && (
          <>
            <span class="app-states">
              <Status look={HEALTH[app.summary.health]} pill />
              <Status look={SYNC[app.summary.sync]} pill />
              {app.summary.drifted && <Status look={DRIFTED} pill />}
            </span>
            <AppActions id={id} app={app} />
          </>
        )}
      </div>
      <Result of={loaded} loading="Reading the app">
        {(document) => <AppBody id={id} app={document} tab={tab} />}
      </Result>
    </>
  );
}

function AppBody({ id, app, tab }: AppProps & { tab: string | undefined }) {
  const names: AppTab[] = [...(app.clusters ? ['fleet' as const] : []), 'objects', 'plan', 'history'];
  const current = names.find((name) => name === tab) ?? (app.clusters ? 'fleet' : 'objects');
  const Content = TABS[current];
  const tabs = names.map((name) => ({
    label: capitalise(name),
    href: appPath(id, name, name === 'plan' ? { action: pendingAction(id, app) } : {}),
    isCurrent: name === current,
    count: name === 'objects' ? app.objects?.length : name === 'fleet' ? app.clusters?.length : undefined,
  }));
  return (
    <>
      <Verdict id={id} app={app} offersPlan={current !== 'plan'} />
      <Problems errors={app.errors} warnings={app.warnings} />
      <AppFacts app={app} />
      <Tabs label="App" tabs={tabs} />
      <Content id={id} app={app} />
      <ObjectDrawer id={id} app={app} />
    </>
  );
}
