// What the guards are asked about, and what they answer.

import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { App } from '../app.ts';
import type { Found } from '../label-search.ts';
import type { Protection } from '../rules/protection.ts';
import type { Declared } from './declared.ts';
import type { Removal } from './steps.ts';

export type Doomed = Pick<Removal, 'key' | 'ref' | 'resource' | 'metadata'>;

export interface Guarding {
  readonly client: Client;
  readonly app: App;
  readonly discovery: Discovery;
  readonly declared: ReadonlyMap<string, Declared>;
  /** The live metadata of whatever has the app's label. */
  readonly found: ReadonlyMap<string, Found>;
  readonly allowDataLoss: boolean;
  readonly protection: Protection;
}

export interface Keep {
  readonly reason: string;
  /** `--allow-data-loss` does not override it. */
  readonly isFinal: boolean;
}

export const final = (reason: string): Keep => ({ reason, isFinal: true });
export const overridable = (reason: string): Keep => ({ reason, isFinal: false });

export function describeKeep({ reason, isFinal }: Keep): string {
  return isFinal ? reason : `${reason}; --allow-data-loss deletes it`;
}
