// Runs a service under faults, and holds it to its model.

import { isDeepStrictEqual } from 'node:util';
import { expect } from 'vitest';
import { isLeaseRenewal } from '../kill.js';
import { eventually } from '../process.js';
import { startService } from '../service.js';

export const TIMINGS = { quietBeforeLoss: 100, leaseDuration: 6000 };
/** Longer than any one backoff after an outage. */
const PATIENCE = 90_000;

/** Waits until `complaints` finds none. A failure shows the last ones. */
async function untilNone(title, complaints) {
  let last;
  try {
    await eventually(async () => ((last = undefined), (last = await complaints()).length === 0), PATIENCE);
  } catch (error) {
    if (!last) throw error;
    expect(last, `${title}: ${last[0]}`).toEqual([]);
  }
}

/** No complaint if the two are equal, but for undefined fields. */
export function unlessEqual(subject, actual, expected) {
  const [is, should] = [JSON.stringify(actual), JSON.stringify(expected)];
  return isDeepStrictEqual(...[is, should].map((text) => JSON.parse(text ?? 'null')))
    ? []
    : [`${subject} is ${is}, and not ${should}`];
}

/**
 * The faults and the check of a model whose subject keeps running. Each part of the oracle returns its complaints:
 *
 * - `read()` gives the cluster, and throws if something guarded has been lost.
 * - `differences(cluster)`: what the service has yet to do.
 * - `status(cluster, running)`: where the service's account differs from the cluster.
 * - `verify(cluster, fresh)`: what a fresh process finds to do. It cannot write, so it hides no fault of the old one.
 */
export async function runService(context, t, random, service) {
  const { args, options, networks, read, differences, status, verify, leasesIn, onNewProcess, tidy } = service;
  const election = random.chance(50) && service.hasElection !== false ? ['--leader-elect'] : [];
  const launch = (flags) => startService(context, t, [...args, ...flags], { timings: TIMINGS, ...options });
  const forAll = (act) => networks.forEach(act);
  let running = await launch(election);

  const restartAfter = async (ended, during) => {
    await ended;
    await during?.();
    // Stands in for waiting until they expire, which has its own tests.
    await Promise.all(leasesIn.map((site) => site.freeLeases()));
    forAll((network) => network.forget());
    onNewProcess?.();
    running = await launch(election);
  };

  /** Spoils the `nth` write, if the moves lead to so many. */
  const atWrite = async (nth, during, spoil) => {
    let [count, spoilt] = [0];
    const trap = (request, faults) =>
      request.isWrite &&
      !isLeaseRenewal(request) &&
      ++count === nth &&
      ((spoilt = `${request.method} ${request.path}`), spoil(faults));
    forAll((network) => network.intercept(trap));
    await during();
    await untilNone('the cluster', async () => (spoilt ? [] : differences(await read())));
    forAll((network) => network.intercept());
    return spoilt;
  };

  const withoutWatches =
    (percent, how) =>
    async ({ chance }, during) => {
      const reopen = networks.map((network) => network.dropWatches(() => chance(percent), how));
      await during();
      for (const open of reopen) open();
    };

  const faults = {
    'some watches drop': withoutWatches(60, { expire: false }),
    'some watches expire': withoutWatches(60, { expire: true }),
    'every watch expires': withoutWatches(100, { expire: true }),
    'an API server restarts': async ({ below }, during) => {
      const index = below(networks.length);
      const bringBack = networks[index].takeDown();
      await during();
      await bringBack();
      return index;
    },
    'an answer is lost': ({ below }, during) =>
      atWrite(1 + below(4), during, ({ deliver, drop }) => deliver().then(drop)),
    'killed at a write': async ({ below, chance }, during) => {
      const [victim, hasLanded] = [running, chance(50)];
      const write = await atWrite(1 + below(5), during, async ({ deliver }) => {
        if (hasLanded) await deliver();
        return victim.kill();
      });
      await restartAfter(victim.kill());
      return { write, hasLanded };
    },
    'killed or stopped': ({ chance }, during) => restartAfter(chance(70) ? running.kill() : running.stop(), during),
  };

  /** Calls `run` while no write gets through, and returns those that were tried. The old process repeats its own. */
  const writesOf = async (namespace, run) => {
    const [tried, refusals] = [[], []];
    let lastRead = Date.now();
    const hold = ({ method, path, isWrite }, { status: answer }) => {
      if (path.includes('/leases')) return false;
      if (!isWrite && (path.includes(namespace) || path.includes('watch=true'))) lastRead = Date.now();
      if (!isWrite || path.includes('/events') || !path.includes(namespace)) return isWrite && answer(403);
      tried.push(`${method} ${path}`);
      return new Promise((resolve) => refusals.push(resolve)).then(() => answer(503));
    };
    forAll((network) => network.intercept(hold));
    await run({ hasTried: () => tried.length > 0, isQuiet: () => Date.now() - lastRead > 250 });
    forAll((network) => network.intercept());
    for (const refuse of refusals) refuse();
    return tried;
  };

  const fresh = {
    /** A second process of the service, until it `hasStarted`, has nothing queued and has gone quiet. */
    service: (namespace, hasStarted) =>
      writesOf(namespace, async ({ hasTried, isQuiet }) => {
        const second = await launch([]);
        const isBusy = async () => /^workqueue_depth\S* [1-9]/m.test((await second.probe('/metrics')).text);
        await eventually(async () => hasTried() || ((await hasStarted(second)) && isQuiet() && !(await isBusy())));
        await (hasTried() ? second.kill() : second.stop());
      }),
    command: (namespace, words) =>
      writesOf(namespace, async ({ hasTried }) => {
        const command = t.trueup(words);
        await eventually(() => hasTried() || command.child.exitCode !== null);
        command.child.kill('SIGKILL');
        const { code, all } = await command;
        expect(code, all).not.toBe(2);
      }),
  };

  const check = async () => {
    let cluster;
    await untilNone('what the service has left undone, or is wrong about', async () => {
      expect(running.child.exitCode, 'the exit code of the service').toBeNull();
      cluster = await read();
      const undone = await differences(cluster);
      if (undone.length > 0) return undone;
      const { status: health } = await running.probe('/healthz');
      const untrue = [...unlessEqual('/healthz', health, 200), ...(await status(cluster, running))];
      return untrue.length > 0 ? untrue : verify(cluster, fresh);
    });
    await tidy?.(await read());
  };
  return { faults, check };
}
