// The operator as a program of its own. `trueup controller -f tenant.ts --leader-elect` does the same.
// In a cluster, also pass `webhooks: { service }`, so that the API server can reach `validate`.

import { startController } from 'trueup/controller';
import tenant from './tenant.ts';

const stopping = new AbortController();
for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => stopping.abort());

const { stopped } = await startController(tenant, { signal: stopping.signal, leaderElect: true });
await stopped;
