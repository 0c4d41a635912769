import { TrueupError } from '../../base/errors.ts';

/** docs/reference/server-rendering.md states these. */
export const RENDER_LIMITS = {
  /** For the renderer's JavaScript objects. */
  heapMebibytes: 512,
  /** For all the memory of the renderer, and of each program that it starts. Only Linux enforces it. */
  processMebibytes: 1024,
  /** For the renderer and its programs together. */
  totalMebibytes: 2048,
  outputMebibytes: 32,
  /** In one cluster. */
  objects: 20_000,
} as const;

/** What Node, Go and C++ print when they get no more memory. */
export const OUT_OF_MEMORY = /out of memory|cannot allocate memory|allocation failed|bad_alloc/i;

export function pastLimit(what: string, hint = 'split the source into several Apps'): TrueupError {
  return new TrueupError({ code: 'LimitExceeded', message: `the rendering ${what}`, hint });
}

export function pastMemoryLimit(): TrueupError {
  const { heapMebibytes: heap, processMebibytes: each, totalMebibytes: total } = RENDER_LIMITS;
  return pastLimit(
    `needs more memory than the limit of ${heap} MiB of heap, ${each} MiB a process or ${total} MiB in all`,
  );
}
