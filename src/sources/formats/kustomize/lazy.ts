export const loadKustomize = () => import('./load.ts');
