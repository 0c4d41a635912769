// `trueup/testing`. Whatever is exported here keeps working in every later release, so add to it with care.

export { runFinalize, runSync, type SyncInput, type SyncOutput } from './testing/hooks.ts';
export { connectSandbox, startSandbox, type SandboxOptions } from './testing/sandbox.ts';
export type { TestSandbox } from './testing/test-sandbox.ts';
