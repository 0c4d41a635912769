// Measures a renderer and its programs. The kernel's limit is not enough: it lets a Go program, such as Helm, fill one
// block of any size, since Go maps that over addresses that it has reserved before.

import { readdirSync, readFileSync } from 'node:fs';
import { attempt } from '../../base/errors.ts';

/** The resident mebibytes of a process and of each of its descendants, without their files. Only Linux tells. */
export function memoryBelow(pid: number): number[] {
  const read = (path: string): string => attempt(() => readFileSync(`/proc/${pid}/${path}`, 'latin1')) ?? '';
  const [, kibibytes] = /^RssAnon:\s*(\d+)/m.exec(read('status')) ?? [];
  if (kibibytes === undefined) return [];
  const threads = attempt(() => readdirSync(`/proc/${pid}/task`)) ?? [];
  const children = threads.flatMap((thread) => read(`task/${thread}/children`).match(/\d+/g) ?? []);
  return [Number(kibibytes) / 1024, ...children.flatMap((child) => memoryBelow(Number(child)))];
}
