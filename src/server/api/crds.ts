// The server's CRDs.

import { validated } from '../../sources/index.ts';
import { crdFor } from '../../objects/crd.ts';
import type { KubeObject } from '../../objects/types.ts';
import { appSpecSchema, appStatusSchema } from './app-schema.ts';
import { appSetSpecSchema, appSetStatusSchema } from './appset-schema.ts';
import { APP_SETS, APPS } from './types.ts';

const column = (name: string, jsonPath: string, type = 'string') => ({ name, type, jsonPath });
const ready = (field: string): string => `.status.conditions[?(@.type=="Ready")].${field}`;
const columnsWith = (own: object): object[] => [
  column('Ready', ready('status')),
  column('Reason', ready('reason')),
  own,
  column('Age', '.metadata.creationTimestamp', 'date'),
  column('Message', ready('message')),
];

/** Tools that read conditions would take an object with no status for a finished one. */
const UNOBSERVED = { default: { observedGeneration: -1 } };

const STAYS_IN_PLACE = validated(
  'has(self.kubeConfig) == has(oldSelf.kubeConfig) && has(self.__namespace__) == has(oldSelf.__namespace__) && ' +
    '(!has(self.__namespace__) || self.__namespace__ == oldSelf.__namespace__)',
  'cannot move to another namespace or cluster, since its objects would be left behind; make a new App',
);

export function serverCrds(): KubeObject[] {
  const fields = { spec: appSpecSchema.meta(STAYS_IN_PLACE), status: appStatusSchema.meta(UNOBSERVED) };
  const commit = { ...column('Commit', '.status.commit'), priority: 1 };
  const setFields = { spec: appSetSpecSchema, status: appSetStatusSchema.meta(UNOBSERVED) };
  const count = column('Apps', '.status.apps', 'integer');
  return [
    crdFor(APPS, { fields, required: ['spec'], columns: columnsWith(commit) }),
    crdFor(APP_SETS, { fields: setFields, required: ['spec'], columns: columnsWith(count) }),
  ];
}
