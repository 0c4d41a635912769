import type { ComponentChildren } from 'preact';
import type { AppDocument } from '../api/types.ts';
import { Commit } from '../domain/commit.tsx';
import { appPath } from '../domain/paths.ts';
import { Time } from '../ui/time.tsx';

export function AppFacts({ app: { summary, revision, sync, context, server, environment } }: { app: AppDocument }) {
  const { appObject, commit, updated, created, dependsOn } = summary;
  const source = appObject?.source;
  const latest = appObject?.attemptedCommit;
  const [pausedSince, pauseReason] = sync?.paused?.split(/: (.*)/s) ?? [];
  const facts: [string, ComponentChildren][] = [
    // These need not be in the cluster that the top bar names.
    ['Cluster', (environment ?? appObject?.isRemote) && context && <span title={server}>{context}</span>],
    ['Commit', commit && <Commit id={commit} />],
    ['Latest in source', latest && latest !== commit && <Commit id={latest} />],
    ['Revision', revision?.number],
    [
      'Paused',
      pausedSince && (
        <>
          <Time at={pausedSince} />
          {pauseReason && `: ${pauseReason}`}
        </>
      ),
    ],
    ['Updated', updated && <Time at={updated} />],
    ['Created', created && <Time at={created} />],
    ['Source', source ? [source.url, source.ref, source.path].filter(Boolean).join(' · ') : sync?.source],
    ['AppSet', appObject?.appSet],
    [
      'Depends on',
      dependsOn.length > 0 &&
        dependsOn.map((id, index) => [index > 0 && ', ', <a href={appPath(id)}>{id.split('/')[1]}</a>]),
    ],
  ];
  const known = facts.filter(([, value]) => value);
  if (known.length === 0) return null;
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <div key={name} class={name === 'Created' ? 'wide-only' : undefined}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
