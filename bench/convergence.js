// Times a service until it has done its first work, to be set against a bare client that makes only the writes.

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { processorTime } from './measure.js';

const SERVERS = { 'kube-apiserver': 'API servers', etcd: 'etcd', 'kube-controller-manager': 'their controllers' };

export async function inParallel(items, task) {
  const waiting = items.values();
  await Promise.all(
    Array.from({ length: 64 }, async () => {
      for (const item of waiting) await task(item);
    }),
  );
}

function processorTimes({ folder }) {
  const files = readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .flatMap(({ name }) => readdirSync(join(folder, name)).map((file) => join(folder, name, file)));
  const timeOf = (program) =>
    files
      .filter((file) => file.endsWith(`/${program}.pid`))
      .reduce((sum, file) => sum + processorTime(Number(readFileSync(file, 'utf8'))), 0);
  const servers = Object.entries(SERVERS).map(([program, title]) => [title, timeOf(program)]);
  return new Map([...servers, ['this script', processorTime(process.pid)]]);
}

/** The clock runs from before `start`, which returns the service if there is one, until `waiting` is empty. */
export async function converge(sandbox, waiting, start) {
  const [before, started] = [processorTimes(sandbox), performance.now()];
  const service = await start();
  while (waiting.size > 0) await sleep(10);
  const seconds = (performance.now() - started) / 1000;
  const processor = new Map([...processorTimes(sandbox)].map(([title, time]) => [title, time - before.get(title)]));
  if (service) processor.set('trueup', processorTime(service.pid));
  return { service, seconds, processor };
}

export function describeConvergence(title, run, floor) {
  const total = ({ processor }) => [...processor.values()].reduce((sum, time) => sum + time);
  const ratio = (read) => (floor ? `, ${(read(run) / read(floor)).toFixed(2)} times the bare client` : '');
  const shares = [...run.processor].map(([name, time]) => `${name} ${time.toFixed(1)}`).join(', ');
  return `${title}: converged in ${run.seconds.toFixed(1)} s${ratio(({ seconds }) => seconds)}
${title}: processor time ${total(run).toFixed(1)} s (${shares})${ratio(total)}`;
}
