// Runs the controller service for a program, as the command line does for files.

import * as z from 'zod';
import { childController, deferred } from '../../base/async.ts';
import { systemClock } from '../../base/clock.ts';
import { TrueupError } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import { connect } from '../../kube/cluster.ts';
import { safeJson } from '../../objects/data/json.ts';
import { isMap, own } from '../../objects/data/values.ts';
import { isDnsLabel } from '../../objects/identity.ts';
import { Log, Runtime, runUntilAborted, type Service } from '../../runtime/index.ts';
import { checkWebhookSettings } from '../admission/address.ts';
import type { Admission } from '../admission/define.ts';
import { admissionHooksOf, isAdmission, refuseDuplicateHooks } from '../admission/options.ts';
import { invalidController, refuseDuplicates } from '../definition.ts';
import { startControllerService, type DefinedControllers } from '../service.ts';
import type { Controller } from './define.ts';
import { definitionFromModule } from './definition.ts';
import { parseOptions } from './options.ts';
import type { ControllerLogEntry, RunningController, StartControllerOptions } from './start-options.ts';

const namespaceName = z.string().refine(isDnsLabel, 'must be the name of a namespace');
const port = z.int().min(0).max(65_535);
const address = z.strictObject({ host: z.string().min(1).optional(), port });
const service = z.strictObject({ namespace: namespaceName, name: z.string(), port: port.min(1).optional() });
/** Strict, since with a misspelt `cluster` or `namespace` the controllers would work where they should not. */
const optionsSchema = z
  .strictObject({
    cluster: z.custom((value) => own(value, 'client') !== undefined, 'must be what connect resolves to'),
    signal: z.custom<AbortSignal>((value) => isMap(value) && 'aborted' in value, 'must be an AbortSignal'),
    namespace: namespaceName,
    leaderElect: z.union([
      z.boolean(),
      z.strictObject({ name: z.string().min(1), namespace: namespaceName }).partial(),
    ]),
    workers: z.int().min(1),
    serverSideApply: z.boolean(),
    listen: address,
    webhooks: z.union([z.literal(false), z.strictObject({ service, url: z.string(), listen: address }).partial()]),
    log: z.custom((value) => typeof value === 'function', 'must be a function'),
  } satisfies Record<keyof StartControllerOptions, z.ZodType>)
  .partial();

export async function launch(
  controllers: readonly (Controller | Admission)[],
  options: StartControllerOptions,
): Promise<RunningController> {
  parseOptions(optionsSchema, options, { code: 'InvalidArgument' });
  const { namespace, leaderElect, workers, webhooks, log = logToStandardError } = options;
  if (webhooks) checkWebhookSettings(webhooks);
  const defined = definedBy(controllers);
  options.signal?.throwIfAborted();
  const cluster = options.cluster ?? (await connect());

  const stopping = childController(options.signal);
  const { signal } = stopping;
  const lease = typeof leaderElect === 'object' ? leaderElect : {};
  const settings = {
    signal,
    webhooks,
    namespace,
    workers,
    leaderElect: Boolean(leaderElect),
    leaseName: lease.name,
    leaseNamespace: lease.namespace,
    serverSideApply: options.serverSideApply ? {} : undefined,
    eventRate: {},
    hosts: new Map(),
  };
  const runtime = new Runtime(new Log(log));
  const listen = options.listen && { host: options.listen.host ?? '127.0.0.1', port: options.listen.port };
  const started = deferred<Service>();
  const stopped = runUntilAborted(runtime, { signal, listen }, async () => {
    started.resolve(await startControllerService(runtime, cluster, defined, settings));
    return started.promise;
  }).finally(() => {
    stopping.abort();
    if (!options.cluster) cluster.close();
  });
  const service = await Promise.race([started.promise, stopped]);
  if (!service) throw signal.reason;
  return handleOf(() => [...runtime.readinessFailures(), ...service.unready()], stopping, stopped);
}

export function definedBy(controllers: readonly (Controller | Admission)[]): DefinedControllers {
  if (controllers.length === 0) throw invalidController('there is no controller to start');
  const definitions = controllers.flatMap((one) => (isAdmission(one) ? [] : definitionFromModule(one)));
  const admission = controllers.flatMap((one) => admissionHooksOf(one));
  refuseDuplicates(definitions);
  refuseDuplicateHooks(admission);
  return { definitions, admission };
}

function handleOf(reasons: () => string[], stopping: AbortController, stopped: Promise<void>): RunningController {
  const { signal } = stopping;
  const unready = (): string[] => (signal.aborted ? ['stopped'] : reasons());
  return {
    unready,
    ready: async () => {
      let last = unready();
      const isReady = (): boolean => (last = unready()).length === 0;
      await pollUntil({ clock: systemClock, signal }, { interval: { first: 10, longest: 200 } }, isReady).catch(() => {
        throw new TrueupError({ code: 'NotReady', message: `stopped before it was ready: ${last.join('; ')}` });
      });
    },
    stop: () => {
      stopping.abort();
      return stopped;
    },
    stopped,
  };
}

function logToStandardError(entry: ControllerLogEntry): void {
  if (entry.level !== 'debug') process.stderr.write(`${safeJson({ time: new Date().toISOString(), ...entry }, 0)}\n`);
}
