import type { Failure } from '../api/client.ts';
import { here, useParam, withQuery } from '../lib/router.ts';
import { sentence } from '../lib/text.ts';
import { useTitle } from '../lib/title.ts';
import { Callout } from '../ui/callout.tsx';
import { Empty } from '../ui/empty.tsx';
import { Icon } from '../ui/icon.tsx';

export function SignIn({ failure }: { failure: Failure }) {
  useTitle('Sign in');
  const error = useParam('login_error');
  return (
    <>
      <h1 class="brand">
        <Icon name="logo" />
        trueup
      </h1>
      {error && (
        <Callout tone="bad" icon="failed" role="alert">
          <strong>Signing in failed.</strong> {sentence(error)}
        </Callout>
      )}
      <div class="card">
        <WayIn failure={failure} />
      </div>
    </>
  );
}

function WayIn({ failure: { status, login, message } }: { failure: Failure }) {
  if (status !== 401)
    return (
      <Empty icon="offline" title="No connection">
        <p>{sentence(message)} Check that it still runs, and try again.</p>
        <button type="button" class="button" onClick={() => location.reload()}>
          Try again
        </button>
      </Empty>
    );
  if (!login)
    return (
      <Empty icon="lock" title="Open the address from your terminal">
        <p>
          Each address that <code>trueup ui</code> prints signs in one browser. Open the last one that it printed.
        </p>
      </Empty>
    );
  return (
    <Empty icon="lock" title="Sign in to see your apps">
      <p>You will see and do here what Kubernetes lets you see and do.</p>
      <a class="button primary" target="_self" href={withQuery(login, { next: here({ login_error: undefined }) })}>
        Sign in
      </a>
    </Empty>
  );
}
