// The program of a renderer: it runs the server's jobs in the order in which they come.

import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { RelayedAnswer, RelayedRead } from '../../../kube/relayed-client.ts';
import type { JobCluster, RendererMessage, RenderJob, ServerMessage } from '../protocol.ts';
import { runJob } from './job.ts';

/** A job of fewer milliseconds cannot have made the process much larger, so it is not worth measuring. */
const SMALL_JOB = 20;

const queue = new Map<number, RenderJob>();
const reads = new Map<number, (answer: RelayedAnswer) => void>();
let lastReadId = 0;
let isWorking = false;

function send(message: RendererMessage): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, resolve));
}

function relay(cluster: JobCluster, read: RelayedRead): Promise<RelayedAnswer> {
  return new Promise((resolve) => {
    reads.set(++lastReadId, resolve);
    void send({ type: 'read', readId: lastReadId, cluster, read });
  });
}

async function work(): Promise<void> {
  isWorking = true;
  for (const [id, job] of queue) {
    queue.delete(id);
    // The server must know which job to blame before that job can block or end this process.
    await send({ type: 'started', id });
    const start = performance.now();
    const result = await runJob(job, relay);
    reads.clear();
    const residentBytes = performance.now() - start > SMALL_JOB ? process.memoryUsage.rss() : undefined;
    await send({ type: 'result', result, residentBytes });
    // The server may have dropped the next job meanwhile.
    await yieldToEventLoop();
  }
  isWorking = false;
}

process.on('message', (message: ServerMessage) => {
  if (message.type === 'job') queue.set(message.id, message.job);
  else if (message.type === 'drop') queue.delete(message.id);
  else {
    reads.get(message.readId)?.(message.answer);
    reads.delete(message.readId);
  }
  if (!isWorking) void work();
});
void send({ type: 'ready' });
