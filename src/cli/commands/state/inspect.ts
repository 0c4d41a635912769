// state list, show and diff. None shows a Secret's values.

import { plural } from '../../../base/collections.ts';
import { describeRef } from '../../../base/errors.ts';
import { isMap, mapAt } from '../../../objects/data/values.ts';
import { parseRefKey } from '../../../objects/identity.ts';
import { redacted } from '../../../objects/redact.ts';
import { diffCheckpoint, missingReferenceProblems, type CheckpointEntry } from '../../../state/index.ts';
import { comparisonLines } from '../../../views/plan.ts';
import type { Session } from '../../session.ts';
import { headings, table, type Span } from '../../terminal/stream.ts';
import { layoutWithFlags } from '../../views/layout.ts';
import { clientOf, describeBytes, readCheckpoint, storeFrom, type StoreFlags } from './shared.ts';

export async function listCommand(session: Session, flags: StoreFlags): Promise<0> {
  session.begin('CheckpointList', flags);
  const store = await storeFrom(session, flags, false);
  const summaries = await store.list();
  session.report({
    checkpoints: summaries.map(({ isComplete: complete, isEncrypted: encrypted, ...rest }) => ({
      ...rest,
      complete,
      encrypted,
    })),
  });
  const rows = summaries.map(({ name, revision, time, namespace, objects, bytes, isComplete, isEncrypted }): Span[] => [
    name,
    String(revision ?? ''),
    time,
    namespace || '(cluster)',
    String(objects),
    describeBytes(bytes),
    isComplete ? ['green', 'complete'] : ['yellow', 'incomplete'],
    ['dim', isEncrypted ? 'encrypted' : ''],
  ]);
  session.print(
    rows.length > 0
      ? table([headings('NAME', 'REVISION', 'TIME', 'NAMESPACE', 'OBJECTS', 'SIZE', 'STATE', ''), ...rows])
      : [[`${store.description} has no checkpoints.`]],
  );
  return 0;
}

function contentsOf({ object }: CheckpointEntry): string {
  const parts = ['data', 'binaryData', 'status'].filter((part) => isMap(object[part]));
  return parts.map((part) => `${part}: ${Object.keys(mapAt(object, part)).join(', ')}`).join('; ');
}

export async function showCommand(session: Session, flags: StoreFlags, [name = '']: string[]): Promise<0> {
  session.begin('Checkpoint', flags);
  const checkpoint = await readCheckpoint(session, flags, name);
  const { entries, time, namespace, missing, kinds } = checkpoint;
  for (const problem of missingReferenceProblems(checkpoint)) session.warn(problem);
  const named = (key: string): string => describeRef(parseRefKey(key));
  if (session.wantsJson)
    session.report({
      kinds,
      objects: [...entries.values()].map(({ object, owners = [], references = [] }) => ({
        object: redacted(object),
        owners,
        references: references.map(parseRefKey),
      })),
    });
  const rows = [...entries].map(([key, entry]): Span[] => {
    const links = [
      ...(entry.references ?? []).map((to) => `refers to ${named(to)}`),
      ...(entry.owners ?? []).map(({ kind, name: owner }) => `owned by ${kind} ${owner}`),
    ];
    return [
      named(key),
      contentsOf(entry),
      ['dim', [...links, ...(entry.isMigrating ? ['being moved'] : [])].join('; ')],
    ];
  });
  session.print([
    ...table([headings('OBJECT', 'HOLDS', ''), ...rows]),
    [
      ['bold', name],
      `: ${plural(entries.size, 'object')} of ${namespace ? `the namespace ${namespace}` : 'the cluster'}, saved ${time}, `,
      missing.length > 0 ? ['yellow', 'incomplete'] : 'complete',
      '.',
    ],
  ]);
  return 0;
}

export async function diffCommand(session: Session, flags: StoreFlags, [name = '']: string[]): Promise<0 | 1> {
  session.begin('Comparison', flags);
  const [checkpoint, cluster] = await Promise.all([readCheckpoint(session, flags, name), session.connect(flags)]);
  const [client, namespace] = [clientOf(session, cluster), flags.namespace ?? checkpoint.namespace];
  session.announce(cluster, `checkpoint ${name}${namespace && ` against namespace ${namespace}`}`);
  const changes = await diffCheckpoint(client, checkpoint, namespace);
  const hasChanges = changes.some(({ action }) => action !== 'unchanged');
  session.report({ hasChanges, changes });
  session.print(await comparisonLines(changes, 'the checkpoint', 'the cluster', layoutWithFlags()));
  return hasChanges ? 1 : 0;
}
