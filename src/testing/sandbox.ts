// A real API server for a test, with the controllers that the test runs against it.

import * as z from 'zod';
import { onAbort } from '../base/clock.ts';
import { parseOptions } from '../compose/in-process/options.ts';
import { connect } from '../kube/cluster.ts';
import { startTemporarySandbox } from '../sandbox/temporary.ts';
import { invalidArgument } from './given.ts';
import { TestSandbox } from './test-sandbox.ts';

/** For `startSandbox`. */
export interface SandboxOptions {
  /** Such as `1.33`. The default is that of the programs on `PATH` or in `KUBEBUILDER_ASSETS`, or else trueup's own. */
  readonly kubernetesVersion?: string | undefined;
  /** More flags for kube-apiserver. */
  readonly apiServerArgs?: readonly string[] | undefined;
  /** With false, there is no simulated node and no controller of Deployments or Jobs, so a test can set their status. */
  readonly workloads?: boolean | undefined;
  /** Stops the sandbox, even while it starts. */
  readonly signal?: AbortSignal | undefined;
}

const optionsSchema = z
  .strictObject({
    kubernetesVersion: z.string(),
    apiServerArgs: z.array(z.string()),
    workloads: z.boolean(),
    signal: z.unknown(),
  } satisfies Record<keyof SandboxOptions, z.ZodType>)
  .partial();

/** Starts a control plane of its own, as `trueup sandbox up` does. It is removed at `stop`, or when this process ends. */
export async function startSandbox(options: SandboxOptions = {}): Promise<TestSandbox> {
  parseOptions(optionsSchema, options, { code: 'InvalidArgument' });
  const { kubernetesVersion: version, apiServerArgs, workloads = true, signal } = options;
  const { kubeconfig, down } = await startTemporarySandbox(
    { env: process.env, version, apiServerArgs, isIdle: !workloads },
    { signal, log: (line) => process.stderr.write(`${line}\n`) },
  );
  const sandbox = new TestSandbox(kubeconfig, await connect({ kubeconfig, env: {} }), down);
  onAbort(signal, () => void sandbox.stop());
  return sandbox;
}

/** Uses a sandbox that is already up, such as one from a runner's global setup. Its `stop` ends only the controllers. */
export async function connectSandbox(kubeconfig: string): Promise<TestSandbox> {
  // `connect` would fall back on the user's own cluster.
  if (!kubeconfig) throw invalidArgument("connectSandbox needs the path of a sandbox's kubeconfig");
  return new TestSandbox(kubeconfig, await connect({ kubeconfig, env: {} }));
}
