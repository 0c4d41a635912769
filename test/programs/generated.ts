// For a folder from `trueup types` that has the Widget of types.test.js. Errors are marked as in mistakes.ts.

import type { KnownObject } from 'trueup';
import { defineController } from 'trueup/controller';
import type { Kinds, LiveKinds } from './kinds/index.js';

type Widget = Kinds['example.com/v1']['Widget'];
const widgets = { apiVersion: 'example.com/v1', kind: 'Widget' } as const;
const metadata = { name: 'a' };

export const least: Widget = { ...widgets, metadata, spec: { size: 1 } };
export const builtIn: Kinds['v1']['ConfigMap'] = { apiVersion: 'v1', kind: 'ConfigMap', metadata };
export const module = (): KnownObject[] => [
  builtIn,
  { ...widgets, metadata, spec: { size: 1, resource: builtIn, extra: { known: 'a', other: 1 } } },
  { apiVersion: 'example.com/v2', kind: 'Widget', metadata, spec: { length: 1 } },
];
export const defaults = ({ spec }: LiveKinds['example.com/v1']['Widget']): string[] => [
  spec.colour,
  ...(spec.ports ?? []).map(({ protocol }) => protocol),
];
export const right = defineController({
  parent: widgets,
  children: { widgets },
  sync({ parent }) {
    const colour: 'red' | 'blue' = parent.spec.colour;
    return { status: { phase: colour }, children: [least, { ...widgets, metadata, spec: parent.spec }] };
  },
});

// error: 'undefined' is not assignable
export const noDefaultYet: string = least.spec.colour;

// error: Property 'example.com/v0' does not exist
export type NotServed = Kinds['example.com/v0'];

// error: 'length' does not exist in type 'WidgetSpec'
export const otherVersion = (): KnownObject[] => [
  { apiVersion: 'example.com/v1', kind: 'Widget', metadata, spec: { size: 1, length: 1 } },
];

// error: Property 'kind' is missing
export const embedded: Widget['spec'] = { size: 1, resource: { apiVersion: 'v1' } };

// error: Widget.spec.colour cannot be 'green'
export const child = defineController({
  parent: widgets,
  children: { widgets },
  sync: () => ({ children: [{ ...widgets, metadata, spec: { size: 1, colour: 'green' } }] }),
});

// error: Widget.status.phaze is not a field
export const status = defineController({
  parent: widgets,
  sync: () => ({ children: [], status: { phase: 'a', phaze: 'a' } }),
});
