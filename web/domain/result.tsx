import type { ComponentChildren } from 'preact';
import type { Failure } from '../api/client.ts';
import type { Loaded } from '../api/live.ts';
import { Callout } from '../ui/callout.tsx';
import { Empty } from '../ui/empty.tsx';
import type { IconName } from '../ui/icon.tsx';
import { Loading } from '../ui/loading.tsx';
import { Prose } from '../ui/prose.tsx';
import { pagePath } from './paths.ts';
import { ProblemText } from './problems.tsx';

const FAILURES: Partial<Record<number, [IconName, title: string, advice: string]>> = {
  0: ['offline', 'No connection', 'Check that it still runs, and that your network is up.'],
  403: ['lock', 'You may not see this', 'Kubernetes RBAC decides. Ask an administrator for a Role that allows it.'],
  404: ['search', 'Not found', 'It may have been deleted, or be in another context. Check the address.'],
  502: ['offline', 'The cluster does not answer', 'Check that it is up, and that trueup can reach it.'],
};

interface Props<T> {
  of: Loaded<T> & { reload?: () => void };
  loading: string;
  children: (document: T) => ComponentChildren;
}

/** Draws a document, or says why there is none and what to do. */
export function Result<T>({ of: { document, failure, reload }, loading, children }: Props<T>) {
  if (document === undefined)
    return failure ? <Failed failure={failure} reload={reload} /> : <Loading what={loading} />;
  return (
    <>
      {failure && (
        <Callout tone="warn" icon="offline" role="alert">
          <strong>This may be out of date.</strong> <Prose text={failure.message} /> trueup keeps trying.
        </Callout>
      )}
      {children(document)}
    </>
  );
}

function Failed({ failure, reload }: { failure: Failure; reload: (() => void) | undefined }) {
  const [icon, title, advice] = FAILURES[failure.status] ?? ['warning', 'This could not be done', ''];
  return (
    <Empty icon={icon} title={title}>
      {failure.problems.slice(0, 10).map((problem, index) => (
        <p key={index}>
          <ProblemText problem={problem} />
        </p>
      ))}
      {advice && <p>{advice}</p>}
      {reload ? (
        <button type="button" class="button" onClick={reload}>
          Try again
        </button>
      ) : (
        location.pathname !== '/' && (
          <a class="button" href={pagePath('/')}>
            Show all apps
          </a>
        )
      )}
    </Empty>
  );
}
