/** Projects need zod, which a source that is only paths does not load. */
export async function loadProjects() {
  const [read, environment, init] = await Promise.all([
    import('./read.ts'),
    import('./environment.ts'),
    import('./init.ts'),
  ]);
  return { ...read, ...environment, ...init };
}

export const loadLocking = () => import('./lock.ts');
