import { existsSync, readdirSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { TrueupError } from '../base/errors.ts';
import type { Environment } from '../base/programs.ts';
import { checkName } from '../objects/identity.ts';
import {
  createControlPlane,
  isControlPlane,
  startControlPlane,
  stopControlPlane,
  type RunningControlPlane,
} from './control-plane.ts';
import { findPrograms, type InstallOptions, type Programs } from './install.ts';
import { editKubeconfig } from './kubeconfig.ts';

interface UpOptions extends Omit<InstallOptions, 'env'> {
  apiServerArgs?: readonly string[] | undefined;
  isIdle?: boolean | undefined;
}

/** The local control planes in one folder, which share one kubeconfig. */
export class Sandbox {
  readonly kubeconfig: string;
  readonly #root: string;
  readonly #env: Environment;

  constructor(env: Environment) {
    const state = env.XDG_STATE_HOME || join(env.HOME ?? homedir(), '.local', 'state');
    this.#root = resolve(env.TRUEUP_SANDBOX_DIR || join(state, 'trueup', 'sandbox'));
    this.#env = env;
    this.kubeconfig = join(this.#root, 'kubeconfig.yaml');
  }

  /** Creates the control planes that are new, and starts those that are not running. */
  async up(names: readonly string[], options: UpOptions): Promise<RunningControlPlane[]> {
    const folders = [...new Set(names)].map((name) => this.#folderOf(name));
    const fresh = folders.filter((folder) => !isControlPlane(folder));
    const foreign = fresh.find((folder) => existsSync(folder));
    if (foreign)
      throw new TrueupError({
        code: 'AlreadyExists',
        file: foreign,
        message: 'exists, and is not a sandbox',
        hint: 'choose another name',
      });
    let programs: Programs | undefined;
    for (const folder of fresh)
      await createControlPlane(folder, (programs ??= await findPrograms({ ...options, env: this.#env })), {
        apiServerArgs: options.apiServerArgs ?? [],
        isIdle: options.isIdle ?? false,
      });

    const outcomes = await Promise.allSettled(
      folders.map((folder) =>
        startControlPlane(folder, options.signal).catch(async (error: unknown) => {
          await stopControlPlane(folder);
          if (fresh.includes(folder)) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
          throw error;
        }),
      ),
    );
    const started = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? outcome.value : []));
    editKubeconfig(this.kubeconfig, started, []);
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    return started;
  }

  /** Stops the named control planes, or all if none is named. Returns their names. */
  async stop(names: readonly string[]): Promise<readonly string[]> {
    const entries = existsSync(this.#root) ? readdirSync(this.#root) : [];
    const all = entries.filter((name) => isControlPlane(join(this.#root, name)));
    const chosen = names.length > 0 ? names : all;
    const unknown = chosen.find((name) => !isControlPlane(this.#folderOf(name)));
    if (unknown)
      throw new TrueupError({
        code: 'NotFound',
        message: `there is no sandbox "${unknown}"`,
        hint: `the sandboxes are: ${all.join(', ') || 'none'}`,
      });
    await Promise.all(chosen.map((name) => stopControlPlane(this.#folderOf(name))));
    return chosen;
  }

  /** Like `stop`, and deletes their data. */
  async down(names: readonly string[]): Promise<readonly string[]> {
    const stopped = await this.stop(names);
    for (const name of stopped) rmSync(this.#folderOf(name), { recursive: true, force: true, maxRetries: 5 });
    if (stopped.length > 0) editKubeconfig(this.kubeconfig, [], stopped);
    return stopped;
  }

  #folderOf(name: string): string {
    return join(this.#root, checkName(name, 'a sandbox'));
  }
}
