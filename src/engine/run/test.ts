// Runs an app's test hooks, as they were last applied.

import { eventStream, limiter } from '../../base/async.ts';
import { byText } from '../../base/collections.ts';
import { failOn, problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { parseRefKey } from '../../objects/identity.ts';
import { statusReaderFor } from '../../objects/readiness/rules.ts';
import { groupHooks } from '../desired/hooks.ts';
import { appNotFound, type App } from '../model/app.ts';
import type { Policy } from '../model/policy.ts';
import { DEFAULT_WAIT_TIMEOUT } from '../model/progress.ts';
import { newRunId, storedHooks } from '../plan/hooks.ts';
import { DEFAULT_CONCURRENCY } from '../plan/planner.ts';
import { newDigestKey, readApplySetParent } from '../record/parent.ts';
import type { ExecutionEvent } from './events.ts';
import { HookRunner } from './hooks/runner.ts';
import { Waiter } from './waiter.ts';

export interface TestOptions {
  readonly policy: Policy;
  /** The default is all of them. */
  readonly components?: readonly string[] | undefined;
  /** Milliseconds for all the tests. By default each gets five minutes. */
  readonly timeout?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** A failure ends the tests of its own component alone. The stream throws at its end if any has failed. */
export function runTests(base: Client, app: App, options: TestOptions): AsyncGenerator<ExecutionEvent, void> {
  const { policy, components, timeout } = options;
  return eventStream(options.signal, async (emit, signal) => {
    const client = base.with({ signal });
    const [parent, discovery] = await Promise.all([readApplySetParent(client, app), discover(client)]);
    if (!parent) throw appNotFound(app);
    const end = timeout === undefined ? undefined : client.clock.now() + timeout;
    const deadline = (wait = DEFAULT_WAIT_TIMEOUT): number => end ?? client.clock.now() + wait;
    const run = { client, emit, deadline, limit: limiter(DEFAULT_CONCURRENCY) };
    const context = { app, discovery, parent, digestKey: parent.key ?? newDigestKey(), toleratesMissingKinds: true };
    const members = [...(parent.inventory?.keys() ?? [])].flatMap((key) => {
      const [resource] = discovery.versionsOf(key.slice(0, key.indexOf('/')));
      return resource ? [[key, { resource, ref: parseRefKey(key) }] as const] : [];
    });

    const id = newRunId();
    const waiter = new Waiter(run, app, await statusReaderFor(parent.readiness));
    const journal = { runOf: () => id, markDone: async () => {} };
    const runner = new HookRunner(run, { ...context, policy, members: new Map(members) }, waiter, journal);
    const problems: Problem[] = [];
    for (const [component, progress] of Object.entries(parent.releases.components).sort(byText(([name]) => name))) {
      if (components && !components.includes(component)) continue;
      for (const group of groupHooks(component, await storedHooks(client, context, progress), ['test']))
        await runner.run(group).catch((error: unknown) => {
          if (signal.aborted || !(error instanceof TrueupError)) throw error;
          problems.push(...problemsOf(error));
        });
    }
    failOn(problems);
  });
}
