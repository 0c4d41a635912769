import type { AppHandle, OpenAppOptions } from './app-handle.ts';

/** Names an app as the command's flags do: a project's environment, which may be a fleet, or paths. */
export async function openApp(options: OpenAppOptions = {}): Promise<AppHandle> {
  // A program that has its objects in memory does not pay for projects and fleets.
  return new (await import('./opened-app.ts')).OpenedApp(options);
}
