import type { ComponentChildren } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { Empty } from './empty.tsx';
import { Loading } from './loading.tsx';

/** Draws with a module that is fetched only now. `load` is called once. */
export function Late<T>({ load, children }: { load: () => Promise<T>; children: (module: T) => ComponentChildren }) {
  const [state, setState] = useState<{ module: T } | 'loading' | 'failed'>('loading');
  useEffect(() => {
    load().then(
      (module) => setState({ module }),
      () => setState('failed'),
    );
  }, []);
  if (state === 'loading') return <Loading what="Loading" />;
  if (state !== 'failed') return <>{children(state.module)}</>;
  return (
    <Empty icon="offline" title="This part of the page did not load">
      <p>The server is away, or has been upgraded. Reload the page.</p>
    </Empty>
  );
}
