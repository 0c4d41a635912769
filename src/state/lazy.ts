// The parts that load slow libraries, which a plain save does without.

export const loadPolicyReader = () => import('./policy/read.ts');
export const loadCheckpointWatcher = () => import('./save/watcher.ts');
