// The benchmark's parents and their children, as a plain function and as a controller in process.

import { z } from 'zod';
import { defineController } from '../dist/controller.js';

export const RESYNC_SECONDS = 5;

export function desired({ metadata: { name }, spec }) {
  const children = [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { revision: String(spec.revision) } },
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name },
      stringData: { password: `only-for-the-benchmark-${name}` },
    },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name } },
  ];
  return { children, status: { children: children.length } };
}

export default defineController({
  parent: { apiVersion: 'bench.example/v1', kind: 'Family', spec: z.object({ revision: z.int() }) },
  children: Object.fromEntries(
    ['ConfigMap', 'Secret', 'ServiceAccount'].map((kind) => [kind, { apiVersion: 'v1', kind }]),
  ),
  resyncPeriodSeconds: RESYNC_SECONDS,
  sync: ({ parent }) => desired(parent),
});
