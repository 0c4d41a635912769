// The environment of the programs that one job runs.

import type { Environment } from '../../../base/programs.ts';
import type { RenderingOrder, RenderJob } from '../protocol.ts';

/** The server has already left out all that a renderer must not have. Copying `process.env` is slow, so it is done once. */
const OWN: Environment = { ...process.env };

export function variablesFor({ namespace }: RenderJob, { ageIdentities }: RenderingOrder): Environment {
  return {
    ...OWN,
    XDG_CACHE_HOME: `${OWN.HOME}/cache/${namespace}`,
    ...(ageIdentities.length > 0 && { SOPS_AGE_KEY: ageIdentities.join('\n') }),
  };
}
