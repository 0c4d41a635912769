// Each of the server's commands loads only its own part.

export const loadServer = () => import('./server.ts');
export const loadServerInstaller = () => import('./install.ts');
export const loadAppSetControls = () => import('./appset/controls.ts');
export const loadImporter = () => import('./import/import.ts');
