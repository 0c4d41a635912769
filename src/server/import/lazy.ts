import type { importFromPeer } from './import.ts';

export const importApps: typeof importFromPeer = async (options) =>
  (await import('./import.ts')).importFromPeer(options);
