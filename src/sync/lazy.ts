// Running a sync and installing one load the renderers and the runtime, which `pause` and `resume` do without.

export const loadSync = () => import('./start.ts');
export const loadSyncInstaller = () => import('./install/install.ts');
