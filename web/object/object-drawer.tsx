import { call } from '../api/client.ts';
import type { ObjectDocument, ObjectStatus } from '../api/types.ts';
import { useRequest } from '../api/use-request.ts';
import type { AppProps } from '../app/app-screen.tsx';
import { clusterOf, findObject } from '../app/clusters.ts';
import { OBJECT } from '../domain/looks.ts';
import { ObjectName } from '../domain/object-name.tsx';
import { objectKey, parseObjectKey } from '../domain/paths.ts';
import { Problems } from '../domain/problems.tsx';
import { Result } from '../domain/result.tsx';
import { here, navigate, useParam } from '../lib/router.ts';
import { Dialog } from '../ui/dialog.tsx';
import { Status } from '../ui/status.tsx';
import { Tabs } from '../ui/tabs.tsx';
import { Drift } from './drift.tsx';
import { Events } from './events.tsx';
import { Logs } from './logs.tsx';
import { Yaml } from './yaml.tsx';

const CLOSED = { object: undefined, view: undefined, container: undefined, previous: undefined };

export function ObjectDrawer({ id, app }: AppProps) {
  const key = useParam('object');
  const { cluster, objects = [] } = clusterOf(app, useParam('cluster'));
  if (!key) return null;
  const status = findObject(objects, ({ object }) => objectKey(object) === key);
  return (
    <Dialog kind="drawer" title={<ObjectName object={parseObjectKey(key)} />} onClose={() => navigate(here(CLOSED))}>
      <p class="object-state">
        {status && <Status look={OBJECT[status.state]} pill />}
        {cluster && <span class="tag">{cluster}</span>}
        <span class="muted">{[status?.message, status?.protected].filter(Boolean).join('; ')}</span>
      </p>
      <Details id={id} cluster={cluster} objectKey={key} status={status} />
    </Dialog>
  );
}

interface DetailsProps {
  id: string;
  cluster: string | undefined;
  objectKey: string;
  status: ObjectStatus | undefined;
}

function Details({ id, cluster, objectKey: key, status }: DetailsProps) {
  const query = { cluster, ...parseObjectKey(key) };
  // Events are not in the app's stream, so this also asks again by itself.
  const loaded = useRequest((signal) => call('GET /api/v1/apps/{id}/object', { id, query, signal }), [id, query], {
    version: JSON.stringify(status),
    every: 5000,
  });
  const asked = useParam('view') ?? (status?.drift ? 'drift' : 'yaml');
  const draw = (document: ObjectDocument) => {
    const views = [
      { name: 'yaml', label: 'YAML', content: <Yaml {...document} /> },
      {
        name: 'drift',
        label: 'Drift',
        count: document.drift.length,
        content: <Drift {...document} summary={status?.drift} />,
      },
      { name: 'events', label: 'Events', count: document.events.length, content: <Events {...document} /> },
      ...(document.containers
        ? [{ name: 'logs', label: 'Logs', content: <Logs id={id} pod={query} containers={document.containers} /> }]
        : []),
    ];
    const current = views.find(({ name }) => name === asked) ?? views[0];
    const tabs = views.map((view) => ({ ...view, href: here({ view: view.name }), isCurrent: view === current }));
    return (
      <>
        <Tabs label="Object" tabs={tabs} />
        <section key={current?.name} class="object-view" aria-label={current?.label} tabIndex={0}>
          <Problems errors={document.errors} warnings={document.warnings} />
          {current?.content}
        </section>
      </>
    );
  };
  return (
    <Result of={loaded} loading="Reading the object">
      {draw}
    </Result>
  );
}
