// What an operator's tests use, under any test runner: its hooks with no cluster, and a sandbox to run it in.
//
// Hooks go through the code that `trueup controller` runs them with. A sandbox belongs to the process that started it,
// and goes when that process does. Nothing here reads the user's kubeconfig.

export { runFinalize, runSync } from './hooks.ts';
export { connectSandbox, startSandbox } from './sandbox.ts';
