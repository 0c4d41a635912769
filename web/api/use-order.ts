import { useState } from 'preact/hooks';
import { Failure } from './client.ts';

/** The state of a request that a button sends. */
export function useOrder(): { isBusy: boolean; failure?: Failure; send: (order: () => Promise<void>) => void } {
  const [state, setState] = useState<{ isBusy: boolean; failure?: Failure }>({ isBusy: false });
  const send = (order: () => Promise<void>) => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    order().then(
      () => setState({ isBusy: false }),
      (error: unknown) => setState({ isBusy: false, failure: Failure.from(error) }),
    );
  };
  return { ...state, send };
}
