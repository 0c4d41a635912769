/** How many of these a run makes depends on the machine's speed. */
export const isLeaseRenewal = ({ method, path }) => method === 'PUT' && path.includes('/leases/');

/**
 * Starts a command, and ends it at the first request that `isLast` picks: either before that reaches the server, or after
 * the server has acted on it. The relays let nothing through from then on, so the clusters cannot tell this from a
 * SIGKILL, and the command's warm process is spared. Resolves to false if the command succeeded first.
 */
export async function killAt(relays, isLast, start, landed = true) {
  let killing;
  const kill = async (deliver) => {
    if (landed) await deliver();
    running.child.kill('SIGINT');
  };
  for (const relay of relays) {
    relay.intercept = async (request, { deliver, status }) => {
      if (killing) relay.requests = relay.requests.filter((other) => other !== request);
      else if (!isLast(request, relay)) return false;
      await (killing ??= kill(deliver));
      return status(403, { message: 'this run has been killed' });
    };
  }
  const running = start();
  const { code, all } = await running;
  await killing;
  for (const relay of relays) relay.intercept = undefined;
  if (!killing && code !== 0) throw new Error(all);
  return Boolean(killing);
}

/** The same, at the command's `nth` write. */
export function killAtWrite(t, nth, landed, start) {
  let writes = 0;
  return killAt([t.relay], (request) => request.isWrite && !isLeaseRenewal(request) && ++writes === nth, start, landed);
}

/** Stands in for waiting twelve seconds, which has its own test. */
export async function expireLease(t, namespace = t.ns) {
  const lease = await t.get('Lease', 'trueup.app', namespace);
  if (lease) await t.client.patch(await t.resourceOf('Lease'), lease.metadata, { spec: { holderIdentity: null } });
}
