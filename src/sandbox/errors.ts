import { TrueupError } from '../base/errors.ts';

/** A control plane could not be installed or started. */
export function sandboxError(message: string, hint?: string): TrueupError {
  return new TrueupError({ code: 'SandboxFailed', message, ...(hint && { hint }) });
}
