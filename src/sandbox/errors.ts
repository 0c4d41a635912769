import { TrueupError } from '../base/errors.ts';

export const USE_OWN_PROGRAMS =
  'set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kube-controller-manager';

/** A control plane could not be installed or started. */
export function sandboxError(message: string, hint?: string): TrueupError {
  return new TrueupError({ code: 'SandboxFailed', message, ...(hint && { hint }) });
}
