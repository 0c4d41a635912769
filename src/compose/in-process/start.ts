// `startController`. Every controller's file imports this one, so what runs a controller is loaded only on demand.

import type { Admission } from '../admission/define.ts';
import type { Controller } from './define.ts';
import type { RunningController, StartControllerOptions } from './start-options.ts';

/** Runs controllers in this process, as `trueup controller` does, until the signal is aborted or `stop` is called. */
export async function startController(
  controllers: Controller | Admission | readonly (Controller | Admission)[],
  options: StartControllerOptions = {},
): Promise<RunningController> {
  const { launch } = await import('./launch.ts');
  return launch([controllers].flat(), options);
}
