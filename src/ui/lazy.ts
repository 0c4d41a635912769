// A server without the web view loads none of it.

export const loadLocalUi = () => import('./local.ts');
export const loadServerUi = () => import('./shared.ts');
