import type { Hint, Hints } from './types.ts';

const passOr =
  (flag: string): Hint =>
  ({ hint }) => ({ hint: `pass ${flag}${hint ? `, or ${hint}` : ''}` });

export const app: Hints = {
  ComponentWithoutProject: () => ({ message: '--set COMPONENT:KEY needs a project' }),
  ContradictsProject: ({ message, hint }) => ({
    message: message.replace(/the (\w+) option says/, '--$1 says'),
    hint: hint && 'leave the flag out',
  }),
  EmptiedCluster: ({ cluster, clusters = [cluster] }) => ({
    hint: `if this is intended, pass ${clusters.map((name) => `--remove-from ${name}`).join(' ')}`,
  }),
  FleetIncomplete: 'pass --skip-unreachable to continue with the other clusters',
  LeftInRemovedCluster: 'delete the app from that cluster separately, with -a and --context',
  NoApp: passOr('-a NAME'),
  NoClusterSelected: 'select a cluster with --cluster instead of --context',
  NoEnvironment: ({ hint }) => ({ hint: `pass -e with ${hint}` }),
  NoSource: passOr('-f PATH'),
  NotAFleet: ({ message, hint }) => ({
    message: message.replace(/^the (\w+) option/, '--$1').replace('removeFrom', 'remove-from'),
    hint: hint && `${hint} with -e`,
  }),
  NotASavedPlan: 'save one with `trueup diff --out FILE`',
  NotOneCluster: () => ({ message: "--cluster must name one of the environment's clusters" }),
  PartialRemoval: () => ({ message: '--remove-from cannot be used with -c, or with a saved plan' }),
  PathsWithProject: () => ({
    message: '-f and -k cannot be used with a project',
    hint: 'the rest of the project would be pruned; -c applies one component',
  }),
  PlanNarrowed: () => ({
    message: 'a saved plan cannot be narrowed with -c or --no-prune',
    hint: 'save a plan with those flags',
  }),
  RemovalNotSelected: ({ message }) => ({
    message: message.replace(/.* from (\S+), .*/, '--remove-from names $1, which --cluster leaves out'),
  }),
  RemovedCluster: ({ cluster, hint }) => ({
    hint: hint
      ? `if the cluster no longer exists, pass --forget ${cluster}`
      : `--remove-from ${cluster} deletes the app there; --forget ${cluster} leaves the app and stops this warning`,
  }),
  RenderedOffline: ({ hint }) => ({
    hint: `${hint ? `${hint}; ` : ''}pass --offline to render without contacting the cluster`,
  }),
};
