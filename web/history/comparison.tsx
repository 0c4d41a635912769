import { call } from '../api/client.ts';
import type { Change } from '../api/types.ts';
import { useRequest } from '../api/use-request.ts';
import { Problems } from '../domain/problems.tsx';
import { Result } from '../domain/result.tsx';
import { ChangeList } from '../plan/change-list.tsx';
import { Empty } from '../ui/empty.tsx';
import { Icon } from '../ui/icon.tsx';
import { Select } from '../ui/select.tsx';
import type { NamedRevision } from './timeline.tsx';

interface Props {
  id: string;
  cluster: string | undefined;
  revisions: readonly NamedRevision[];
  /** Undefined for the oldest revision, which is compared with nothing. */
  from: string | undefined;
  to: string;
}

const VERBS = { create: 'added', update: 'changed', delete: 'removed' };

export function Comparison({ id, cluster, revisions, from, to }: Props) {
  const loaded = useRequest((signal) => readChanges({ id, cluster, from, to }, signal), [id, cluster, from, to]);
  const options = revisions.map(({ name, number }) => [name, `Revision ${number}`] as const);
  return (
    <div class="stack tight">
      <div class="toolbar">
        <h2>Compare</h2>
        <Select label="From" param="from" value={from} options={from ? options : [['', 'Nothing'], ...options]} />
        <Icon name="arrow" />
        <Select label="To" param="to" value={to} options={options} />
      </div>
      <Result of={loaded} loading="Comparing">
        {({ changes, errors, warnings, namespace }) => (
          <>
            <Problems errors={errors} warnings={warnings} />
            <ChangeList title="Differences" changes={changes} home={namespace} verbs={VERBS} />
            {changes.length === 0 && !errors?.length && !warnings?.length && (
              <div class="card">
                <Empty icon="ok" title="No difference">
                  <p>Both declare the same objects. Choose two other revisions.</p>
                </Empty>
              </div>
            )}
          </>
        )}
      </Result>
    </div>
  );
}

async function readChanges({ id, cluster, from, to }: Omit<Props, 'revisions'>, signal: AbortSignal) {
  const isOwn = (one: { cluster: string }) => one.cluster === cluster;
  if (from) {
    const document = await call('GET /api/v1/apps/{id}/diff', { id, query: { from, to }, signal });
    const { changes = [] } = document.clusters?.find(isOwn) ?? document;
    return { ...document, changes: changes.filter(({ action }) => action !== 'unchanged') };
  }
  const document = await call('GET /api/v1/apps/{id}/revision', { id, query: { revision: to }, signal });
  const { objects = [] } = document.clusters?.find(isOwn) ?? document;
  const changes = objects.map(({ apiVersion, kind, metadata: { name, namespace = '' } }): Change => ({
    action: 'create',
    object: { group: apiVersion.split('/').at(-2) ?? '', kind, namespace, name },
    fields: [],
    notes: [],
  }));
  return { ...document, changes };
}
