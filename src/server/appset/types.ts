import type * as z from 'zod';
import { TrueupError } from '../../base/errors.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { appSetSpecSchema, appSetStatusSchema } from '../api/appset-schema.ts';

/** On an AppSet's Apps, with its name. It is for people; ownership goes by the ApplySet's label. */
export const APP_SET_LABEL = 'trueup.dev/appset';
/** On an AppSet: the ID of a held prune that may go ahead. */
export const ALLOW_PRUNE_ANNOTATION = 'trueup.dev/allow-prune';

export const APP_SET_LIMITS = {
  apps: 1000,
  /** The files and folders that one generator may look at. */
  entries: 100_000,
  fileBytes: 64 * 1024,
  /** All of one generator's files together. */
  parameterBytes: 4 * 1024 * 1024,
  /** All of the Apps together. */
  appBytes: 8 * 1024 * 1024,
} as const;

export type AppSetSpec = z.infer<typeof appSetSpecSchema>;
export type AppSetStatus = z.infer<typeof appSetStatusSchema>;
export type GeneratorSpec = AppSetSpec['generators'][number];
export type GitGeneratorSpec = NonNullable<GeneratorSpec['git']>;
export type HeldApps = NonNullable<AppSetStatus['heldPrune']>;

export interface AppSetObject extends KubeObject {
  metadata: KubeObject['metadata'] & { namespace: string };
  spec: AppSetSpec;
  status?: AppSetStatus;
}

/** What one App is made from. */
export interface ParameterSet {
  /** Says in an error which one is meant, such as "the folder apps/shop". */
  readonly origin: string;
  readonly params: Record<string, unknown>;
}

export function invalidAppSet(message: string): TrueupError {
  return new TrueupError({ code: 'InvalidAppSet', message });
}

export function overLimit(message: string): TrueupError {
  return new TrueupError({ code: 'LimitExceeded', message });
}

export function checkAppCount(count: number): void {
  if (count > APP_SET_LIMITS.apps) throw overLimit(`the generators give more than ${APP_SET_LIMITS.apps} Apps`);
}
