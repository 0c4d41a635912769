// What the guards are asked about, and what they answer.

import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { App } from '../model/app.ts';
import type { LiveObject } from '../plan/label-search.ts';
import type { Protection } from './protection.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { Removal } from '../model/steps.ts';

export type DeletionCandidate = Pick<Removal, 'key' | 'ref' | 'resource' | 'metadata'>;

export interface Guarding {
  readonly client: Client;
  readonly app: App;
  readonly discovery: Discovery;
  readonly desired: ReadonlyMap<string, DesiredObject>;
  /** The live metadata of whatever has the app's label. */
  readonly found: ReadonlyMap<string, LiveObject>;
  readonly allowDataLoss: boolean;
  readonly protection: Protection;
}

export interface SkipReason {
  readonly reason: string;
  /** `--allow-data-loss` does not override it. */
  readonly isFinal: boolean;
}

export const final = (reason: string): SkipReason => ({ reason, isFinal: true });
export const overridable = (reason: string): SkipReason => ({ reason, isFinal: false });

export function describeKeep({ reason, isFinal }: SkipReason): string {
  return isFinal ? reason : `${reason}; --allow-data-loss deletes it`;
}
