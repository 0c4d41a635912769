// Keeps an auth-provider's tokens in the kubeconfig, where kubectl and later runs find them.

import { closeSync, openSync, readFileSync, rmSync, statSync, truncateSync, utimesSync, writeFileSync } from 'node:fs';
import { systemClock } from '../../base/clock.ts';
import { attempt, codeOf } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { at, isMap, listAt, own, type JsonObject } from '../../objects/data/values.ts';
import { loadYamlWriter } from '../../objects/yaml/lazy.ts';
import { readKubeconfig, type UserSource } from './kubeconfig.ts';
import type { ProviderConfig } from './oidc-issuer.ts';

/** A lock that has not been touched for this long was left by a process that died. */
const STALE_AFTER = 10_000;

/** Undefined if the file cannot be read, or no longer has this login. */
export function readProviderConfig({ file, name }: UserSource, known: ProviderConfig): ProviderConfig | undefined {
  return attempt(() => providerConfigIn(readKubeconfig(file, true), name, known)) as ProviderConfig | undefined;
}

/** Lets one refresh run at a time. This is not kubectl's lock, since kubectl fails where it finds that one taken. */
export function whileRefreshing<T>({ file }: UserSource, signal: AbortSignal, task: () => Promise<T>): Promise<T> {
  return withLock(`${file}.refresh.lock`, signal, task);
}

/** A file that cannot be written, such as a mounted Secret, is left as it is. */
export async function storeProviderConfig(
  { file, name }: UserSource,
  known: ProviderConfig,
  changes: ProviderConfig,
): Promise<void> {
  const { toYaml } = await loadYamlWriter();
  const store = (): void => {
    const kubeconfig = readKubeconfig(file, true);
    const config = providerConfigIn(kubeconfig, name, known);
    if (!config) return;
    Object.assign(config, changes);
    const isJson = readFileSync(file, 'utf8').trimStart().startsWith('{');
    overwrite(file, isJson ? `${stringifyJson(kubeconfig, 2)}\n` : toYaml([kubeconfig]));
  };
  await withLock(`${file}.lock`, undefined, async () => attempt(store));
}

/** The name may have passed to a login at another issuer, whose tokens must not be mixed with ours. */
function providerConfigIn(kubeconfig: unknown, name: string, known: ProviderConfig): JsonObject | undefined {
  const entry = listAt(kubeconfig, 'users').find((user) => own(user, 'name') === name);
  const config = at(entry, 'user.auth-provider.config');
  return isMap(config) && ['idp-issuer-url', 'client-id'].every((key) => config[key] === known[key])
    ? config
    : undefined;
}

/** In place, as kubectl writes, which keeps the file's owner, its mode and any mount of it. It is never empty. */
function overwrite(file: string, text: string): void {
  writeFileSync(file, text, { flag: 'r+' });
  truncateSync(file, Buffer.byteLength(text));
}

/** Where no lock can be made, as in a read-only folder, `task` runs without one. */
async function withLock<T>(lock: string, signal: AbortSignal | undefined, task: () => Promise<T>): Promise<T> {
  const state = await pollUntil({ clock: systemClock, signal }, { interval: 25 }, async () => {
    try {
      const age = Date.now() - (statSync(lock, { throwIfNoEntry: false })?.mtimeMs ?? Date.now());
      if (Math.abs(age) > STALE_AFTER) rmSync(lock, { force: true });
      closeSync(openSync(lock, 'wx'));
      return 'held';
    } catch (error) {
      return codeOf(error) === 'EEXIST' ? undefined : 'impossible';
    }
  });
  if (state === 'impossible') return task();
  const touching = setInterval(() => attempt(() => utimesSync(lock, new Date(), new Date())), STALE_AFTER / 10);
  try {
    return await task();
  } finally {
    clearInterval(touching);
    rmSync(lock, { force: true });
  }
}
