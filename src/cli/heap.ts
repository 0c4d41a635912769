// V8 lets a heap grow to four times what is live before it collects. That is quick, and costly once much is live.

import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const MEBIBYTE = 2 ** 20;

export function limitHeapGrowth(): void {
  setFlagsFromString('--heap-growing-percent=25');
}

/** A command waits with its flags, since V8 refuses all cached bytecode, Node's too, once a flag has changed. */
function onceHeapExceeds(bytes: number, interval: number, setFlags: () => void): void {
  const timer = setInterval(() => {
    if (getHeapStatistics().used_heap_size < bytes) return;
    setFlags();
    clearInterval(timer);
  }, interval).unref();
}

export function limitHeapGrowthOnceLarge(): void {
  onceHeapExceeds(100 * MEBIBYTE, 250, () => {
    limitHeapGrowth();
    // The last collection has set the next limit already, and only another sets it anew.
    setFlagsFromString('--expose-gc');
    runInNewContext('gc()');
  });
}

/**
 * For a checkpoint, which passes through as long strings and buffers. The young generation would reach its full size
 * within a few megabytes of them, and never shrinks while the process is busy.
 */
export function collectEarlyOnceLarge(): void {
  onceHeapExceeds(20 * MEBIBYTE, 10, () => {
    limitHeapGrowth();
    setFlagsFromString('--semi-space-growth-factor=1');
  });
}
