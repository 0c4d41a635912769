/** How many of these a run makes depends on the machine's speed. */
export const isLeaseRenewal = ({ method, path }) => method === 'PUT' && path.includes('/leases/');

/**
 * Starts a command, and kills it at its `nth` write: either before that write reaches the server, or after the server
 * has acted on it. Resolves to false if the command ended first.
 */
export async function killAtWrite(t, nth, landed, start) {
  let writes = 0;
  t.relay.intercept = async (request, { deliver }) => {
    if (!request.isWrite || isLeaseRenewal(request) || ++writes < nth) return false;
    if (writes === nth && landed) await deliver();
    running.child.kill('SIGKILL');
    return true;
  };
  const running = start();
  const { code, all } = await running;
  if (code !== null && code !== 0) throw new Error(all);
  t.relay.intercept = undefined;
  return code === null;
}

/** Stands in for waiting twelve seconds, which has its own test. */
export async function expireLease(t, namespace = t.ns) {
  const lease = await t.get('Lease', 'trueup.app', namespace);
  if (lease) await t.client.patch(await t.resourceOf('Lease'), lease.metadata, { spec: { holderIdentity: null } });
}
