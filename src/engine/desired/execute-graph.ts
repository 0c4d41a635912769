import { deferred } from '../../base/async.ts';
import type { Graph } from './order.ts';

/**
 * Visits each node as soon as its predecessors have finished. `blocker` is the key of a dependency that failed,
 * directly or further back. `visit` must not throw, and returns whether its node succeeded.
 */
export async function executeGraph(
  graph: Graph,
  visit: (key: string, blocker: string | undefined) => Promise<boolean>,
): Promise<void> {
  const failures = new Map([...graph.keys()].map((key) => [key, deferred<string | undefined>()]));
  const tasks = [...graph].map(async ([key, { needs, follows }]) => {
    let blocker: string | undefined;
    for (const need of needs) blocker = (await failures.get(need)?.promise) ?? blocker;
    for (const earlier of follows) await failures.get(earlier)?.promise;
    const succeeded = await visit(key, blocker);
    failures.get(key)?.resolve(blocker ?? (succeeded ? undefined : key));
  });
  await Promise.all(tasks);
}
