import { join } from 'node:path';
import { ROOT } from './tools.js';

export const BUILT_IN_KINDS = join(ROOT, 'src', 'objects', 'built-in-kinds');

/**
 * A file of `trueup types` as the package ships it. The descriptions are Kubernetes' text and not ours, and the global
 * tables are left free for the folder that a user generates.
 */
export function structureOf(text) {
  return text.replace(/^ *\/\*\*[^]*?\*\/\n/gm, '').replace(/\ndeclare global \{[^]*/, '');
}
