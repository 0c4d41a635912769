// The version of everything that state stores, and the error for data that cannot be read. See docs/formats.md.

import { TrueupError } from '../../base/errors.ts';

export const STATE_FORMAT = 1;

export class DamagedCheckpointError extends TrueupError {}

export function damaged(why: string): DamagedCheckpointError {
  return new DamagedCheckpointError({ code: 'DamagedData', message: `the checkpoint is damaged: ${why}` });
}
