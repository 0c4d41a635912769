// V8 lets a heap grow to four times what is live before it collects. That is quick, and costly once much is live.

import { getHeapStatistics, setFlagsFromString } from 'node:v8';

const LARGE_HEAP = 100 * 1024 * 1024;
const CHECK_INTERVAL = 250;

export function limitHeapGrowth(): void {
  setFlagsFromString('--heap-growing-percent=25');
}

/** A command waits with that, since V8 refuses all cached bytecode, Node's too, once a flag has changed. */
export function limitHeapGrowthOnceLarge(): void {
  const timer = setInterval(() => {
    if (getHeapStatistics().used_heap_size < LARGE_HEAP) return;
    limitHeapGrowth();
    clearInterval(timer);
  }, CHECK_INTERVAL).unref();
}
