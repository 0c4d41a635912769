// What can go wrong between a service and one API server, played by its relay.

import { IS_LONG } from './driver.js';

const isWatch = ({ path }) => path.includes('watch=true');
const collectionOf = ({ path }) => path.replace(/(resourceVersion|timeoutSeconds)=\d+/g, '');

/** In a long run, the control plane `name` of `sandbox` is really restarted. Otherwise the relay plays that too. */
export function disturb(context, relay, sandbox, name = 'sandbox') {
  const watched = new Set();
  /** The collections whose next watch gets 410. */
  const expired = new Set();
  /** By collection: what its next watch waits for. */
  const gates = new Map();
  let [isDown, cut, interceptor] = [false];

  context.onTestFinished(() => void (relay.intercept = undefined));
  relay.intercept = async (request, faults) => {
    cut = faults.drop;
    if (isDown) return faults.drop();
    if (isWatch(request)) {
      const collection = collectionOf(request);
      watched.add(collection);
      await gates.get(collection);
      if (expired.delete(collection)) return faults.status(410, { reason: 'Expired' });
    }
    return interceptor?.(request, faults);
  };

  return {
    /** Cuts every connection, and holds back the new watches that `isHeld` picks until the result is called. */
    dropWatches: (isHeld, { expire }) => {
      let open;
      const gate = new Promise((resolve) => (open = resolve));
      for (const collection of [...watched].filter(isHeld)) {
        gates.set(collection, gate);
        if (expire) expired.add(collection);
      }
      cut?.();
      return open;
    },

    /** Cuts every connection and refuses new ones, until the result is called. The server then has a new history. */
    takeDown: () => {
      isDown = true;
      cut?.();
      return async () => {
        if (IS_LONG) await sandbox.command('stop', name);
        else for (const collection of watched) expired.add(collection);
        isDown = false;
        if (IS_LONG) await sandbox.command('up', name);
      };
    },

    /** As the relay's `intercept`, until this is called with nothing. */
    intercept: (next) => void (interceptor = next),

    /** For when the process has ended. */
    forget: () => {
      for (const known of [watched, expired, gates]) known.clear();
      relay.reset();
    },
  };
}
