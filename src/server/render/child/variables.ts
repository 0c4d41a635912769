// The environment of the programs that one job runs.

import { hash } from 'node:crypto';
import type { Environment } from '../../../base/programs.ts';
import type { RenderingOrder, RenderJob } from '../protocol.ts';

/** The server has already left out all that a renderer must not have. Copying `process.env` is slow, so it is done once. */
const OWN: Environment = { ...process.env };

export function variablesFor({ namespace }: RenderJob, { ageIdentities, login }: RenderingOrder): Environment {
  // A chart is found in the cache by its digest alone, so only those who could have downloaded it may share one.
  const cache = hash('sha256', JSON.stringify([namespace, login]), 'hex');
  return {
    ...OWN,
    XDG_CACHE_HOME: `${OWN.HOME}/cache/${cache}`,
    ...(ageIdentities.length > 0 && { SOPS_AGE_KEY: ageIdentities.join('\n') }),
  };
}
