// `trueup/testing`. Whatever is exported here keeps working in every later release, so add to it with care.
//
// Hooks go through the code that `trueup controller` runs them with. A sandbox belongs to the process that started it,
// and goes when that process does. Nothing here reads the user's kubeconfig.

export { runAdmission, type AdmissionInput, type AdmissionOutput } from './testing/admission.ts';
export { runFinalize, runSync, type SyncInput, type SyncOutput } from './testing/hooks.ts';
export { connectSandbox, startSandbox, type SandboxOptions } from './testing/sandbox.ts';
export type { TestSandbox } from './testing/test-sandbox.ts';
