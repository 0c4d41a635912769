// What can go wrong between a service and one API server, played by its relay.

import { isLeaseRenewal } from '../kill.js';
import { IS_LONG } from './driver.js';

const isWatch = ({ path }) => path.includes('watch=true');
const collectionOf = ({ path }) => path.replace(/(resourceVersion|timeoutSeconds)=\d+/g, '');

/** In a long run, the control plane `name` of `sandbox` is really restarted. Otherwise the relay plays that too. */
export function disturb(context, relay, sandbox, name = 'sandbox') {
  const watches = new Map();
  const connections = new Set();
  /** The collections whose next watch gets 410. */
  const expired = new Set();
  let [isDown, gate, cut, trap, fence] = [false];

  context.onTestFinished(() => void (relay.intercept = undefined));
  relay.intercept = async (request, faults) => {
    const connection = request.socket.remotePort;
    cut = faults.drop;
    if (isDown) return faults.drop();
    if (fence && !connections.has(connection)) return fence(request, faults);
    connections.add(connection);
    if (isWatch(request)) {
      await gate;
      if (expired.delete(collectionOf(request))) return faults.status(410, { reason: 'Expired' });
      watches.set(collectionOf(request), request.socket);
    }
    return request.isWrite && !isLeaseRenewal(request) && trap?.(request, faults);
  };

  return {
    /** Ends some watches, and holds back the new ones until the result is called. */
    dropWatches: (isDropped, { expire }) => {
      let open;
      gate = new Promise((resolve) => (open = resolve));
      for (const [collection, stream] of watches) {
        if (!isDropped()) continue;
        if (expire) expired.add(collection);
        stream.destroy();
      }
      return open;
    },

    /** Cuts every connection and refuses new ones, until the result is called. The server then has a new history. */
    takeDown: () => {
      isDown = true;
      cut?.();
      return async () => {
        if (IS_LONG) await sandbox.command('stop', name);
        else for (const collection of watches.keys()) expired.add(collection);
        isDown = false;
        if (IS_LONG) await sandbox.command('up', name);
      };
    },

    /** Gives each write to `interceptor`, until this is called with nothing. */
    onWrite: (interceptor) => void (trap = interceptor),

    /** Gives `interceptor` the requests of the connections that open from now on, until this is called with nothing. */
    onNewConnection: (interceptor) => void (fence = interceptor),

    /** For when the process has ended, since the next may get its ports. */
    forget: () => {
      for (const known of [watches, connections, expired]) known.clear();
      relay.reset();
    },
  };
}
