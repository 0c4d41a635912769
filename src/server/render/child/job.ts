// One job of a renderer: it resolves an App, or renders it, with the code that `trueup sync` uses.

import { serialize } from 'node:v8';
import { failureInTree, renderApp, resolveApp, type AppEnv, type ConnectedTarget } from '../../../app/index.ts';
import { scoped } from '../../../base/async.ts';
import { problemsOf, TrueupError, type Problem } from '../../../base/errors.ts';
import type { Cluster } from '../../../kube/cluster.ts';
import { relayedClient, type RelayedAnswer, type RelayedRead } from '../../../kube/relayed-client.ts';
import type { ParamsRead } from '../../../sources/index.ts';
import { pastLimit, RENDER_LIMITS } from '../limits.ts';
import { packRendering, packSpec } from '../packing.ts';
import type { JobCluster, JobResult, RenderJob } from '../protocol.ts';
import { TreeAccess } from './access.ts';
import { checkFields, openJobSource, readAppParams } from './options.ts';
import { forTenant } from './problems.ts';
import { variablesFor } from './variables.ts';

type Relay = (cluster: JobCluster, read: RelayedRead) => Promise<RelayedAnswer>;

interface JobContext extends Pick<AppEnv, 'signal' | 'onWarning'> {
  readonly access: TreeAccess;
  readonly relay: Relay;
  readonly onParamsRead: (read: ParamsRead) => void;
}

/** Never rejects. */
export async function runJob(job: RenderJob, relay: Relay): Promise<JobResult> {
  const access = new TreeAccess(job);
  const [warnings, params]: [Problem[], JobResult['params'][number][]] = [[], []];
  const onWarning = (warning: Problem): void => void warnings.push(warning);
  const onParamsRead = ({ resource, namespace, name }: ParamsRead): void =>
    void params.push({ resource, namespace, name });
  const ended = (output: Uint8Array | undefined, problems: readonly Problem[]): JobResult => ({
    output,
    problems: forTenant(problems),
    warnings: forTenant(warnings),
    paths: [...access.paths],
    params,
  });
  try {
    const context = { access, relay, onWarning, onParamsRead };
    const output = serialize(await scoped(undefined, (signal) => outputOf(job, { ...context, signal })));
    if (output.length > RENDER_LIMITS.outputMebibytes << 20)
      throw pastLimit(`is larger than the limit of ${RENDER_LIMITS.outputMebibytes} MiB`);
    return ended(output, []);
  } catch (error) {
    return ended(undefined, problemsOf(failureInTree(new TrueupError(problemsOf(error)), job.tree)));
  }
}

async function outputOf(job: RenderJob, context: JobContext): Promise<object> {
  const { access, relay, signal, onWarning, onParamsRead } = context;
  const { options, env: treeEnv } = openJobSource(job, access, onWarning);
  const { rendering: order } = job;
  if (!order) {
    await checkFields(job, options);
    const spec = await resolveApp({ ...options, valuesFiles: [] }, 'apply');
    return packSpec(spec, treeEnv.tree?.context.nameOf ?? String);
  }

  const clientOf = (cluster: JobCluster, server: string) => relayedClient(server, (read) => relay(cluster, read));
  const variables = variablesFor(job, order);
  const layers = await readAppParams(job, clientOf('home', order.home), onParamsRead);
  const spec = await resolveApp({ ...options, layers, decryption: { env: variables, signal } }, 'apply');
  const connected = order.targets.map(({ target, app, cluster }, index): ConnectedTarget => {
    const client = clientOf(index, cluster.server);
    return { target, app, cluster: { ...cluster, client } as Cluster, identities: [] };
  });
  const connect = (): Promise<never> => Promise.reject(new Error('a renderer cannot connect to a cluster'));
  const env = { connect, signal, variables, onWarning, ...treeEnv };
  const rendering = await renderApp(env, spec, connected, { context: { onParamsRead } });
  for (const { objects } of rendering.desired.values())
    if (objects.length > RENDER_LIMITS.objects)
      throw pastLimit(`has ${objects.length} objects, which is more than the limit of ${RENDER_LIMITS.objects}`);
  return packRendering(rendering);
}
