// The options of the state functions.

import * as z from 'zod';
import { Cluster } from '../kube/cluster.ts';
import { amount, callback, flag, maybeNames, name, names, signal, word } from './option-schemas.ts';

const cluster = z.unknown().refine((value) => value instanceof Cluster, 'must be a cluster, as `connect` gives it');

const checkpoint = {
  name: word,
  namespace: name,
  store: cluster.optional(),
  storeNamespace: name,
  file: name,
  identityFiles: maybeNames,
  allowIncomplete: flag,
  signal,
};
const saving = { ...checkpoint, kinds: names, policy: name, recipients: maybeNames, plaintext: flag };
const route = { ...saving, to: cluster, toNamespace: name, allowDataLoss: flag, timeout: amount, onProgress: callback };

export const SAVE = { ...saving, startOver: flag };
export const RESTORE = { ...checkpoint, revision: amount, dryRun: flag };
export const MOVE = { ...route, deleteSource: flag, dryRun: flag };
export const ABORT = { ...route, destinationGone: flag };
