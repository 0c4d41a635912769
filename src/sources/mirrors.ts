// What only a process that keeps many sources needs, loaded on first use.

export const loadGitMirror = () => import('./git/mirror.ts');
export const loadChartClients = () => import('./charts/clients.ts');
