// The options of `openApp`, of an `AppHandle`'s methods, and of `apply` for their plans.

import * as z from 'zod';
import type { GitSourceOptions } from './app-handle.ts';
import {
  amount,
  anything,
  callback,
  flag,
  maybeNames,
  name,
  names,
  signal,
  word,
  type Shape,
} from './option-schemas.ts';

const repository = {
  url: word,
  ref: name,
  path: name,
  allowCode: flag,
  allowRepositories: maybeNames,
  signedBy: names,
  signed: z.enum(['commit', 'tag', 'both']).optional(),
} satisfies Shape<GitSourceOptions>;

export const OPENING = {
  kubeconfig: name,
  kubeconfigText: anything,
  context: name,
  as: name,
  asGroups: maybeNames,
  asUid: name,
  env: anything.refine((value) => typeof value !== 'string', "is for variables; a project's is `environment`"),
  timings: anything,
  onSlowPlugin: anything,
  project: name,
  environment: name,
  paths: z
    .array(word.refine((path) => path !== '-', 'cannot be standard input, since it is read at every plan'))
    .min(1, 'is empty')
    .optional(),
  git: z
    .strictObject(repository)
    .refine(({ signed, signedBy }) => !signed || signedBy, 'has `signed`, which needs `signedBy`')
    .optional(),
  app: name,
  namespace: name,
  inCluster: flag,
  kustomize: z.strictObject({ helmCharts: flag, filesAbove: flag }).optional(),
};

export const SELECTION = { clusters: names, signal };
export const STATUS = { ...SELECTION, protectable: names };

const common = { ...STATUS, allowDataLoss: flag, sweep: flag, skipHooks: flag, concurrency: amount };
const writing = {
  ...common,
  prune: flag,
  verify: flag,
  createNamespace: flag,
  adopt: flag,
  replace: flag,
  revertEdits: flag,
  wait: flag,
};
const params = z.record(z.string(), z.unknown());
const rendering = {
  params: params.optional(),
  componentParams: z.record(z.string(), params).optional(),
  valuesFiles: maybeNames,
  components: names,
  ref: name,
};

export const ROLLOUT = {
  ...writing,
  ...rendering,
  skipUnreachable: flag,
  saved: anything,
  removeFrom: maybeNames,
  forget: maybeNames,
};
export const ROLLBACK = { ...writing, skipUnreachable: flag, revision: amount, release: name };
export const REMOVAL = { ...common, skipUnreachable: flag, orphan: flag, ignoreNotFound: flag };
export const PAUSE = { ...SELECTION, reason: z.string().optional() };
const running = {
  timeout: amount,
  history: z.int().min(0, 'is negative').max(1000, 'is above 1000').optional(),
  rollbackOnFailure: flag,
};
export const APPLY = { ...running, wait: flag, exact: flag, approve: callback, signal };
export const SYNC = {
  ...writing,
  ...rendering,
  ...running,
  interval: z.number().positive('must be above zero').optional(),
  maxPrune: anything.refine(
    (value) => value === undefined || /^\d+%?$/.test(`${value as number}`),
    'must be a whole number, or such as 20%',
  ),
  reportOnly: flag,
  leaderElect: flag,
  listen: z.strictObject({ host: name, port: z.int().min(0).max(65_535) }).optional(),
  log: callback,
};
