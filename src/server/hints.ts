// The engine words its problems without flags or fields. This puts in the App's fields, as src/cli/hints does the flags.

import type { Problem } from '../base/errors.ts';

/** By `Problem.code`. */
const HINTS: Readonly<Record<string, string>> = {
  AlreadyOwned: 'set spec.adopt to take it over',
  AppNamespaceNotFound: 'create it, or set spec.createNamespace, or add the Namespace to the source',
  ChartLoginFailed: "the credentials in spec.source.secretRef are used only for charts on the source's host",
  CodeNotAllowed: "whoever runs the server can allow code for the App's namespace",
  ContradictsProject: "set spec.namespace to the environment's namespace; the default is the App's own namespace",
  EmptySource: 'check spec.source.path; to remove the objects, delete the App with deletionPolicy: Delete',
  NeedsReplacement:
    'set spec.replace to delete it and create it again, or annotate it with trueup.dev/update: recreate',
  NoClusterSelected: 'give the App a spec.kubeConfig that has those contexts',
  ProgramNotFound: 'ask whoever runs the server to install it',
};

export function withFields(problem: Problem): Problem {
  const hint = HINTS[problem.code];
  // It has no hint where adoption would not help.
  return !hint || (problem.code === 'AlreadyOwned' && !problem.hint) ? problem : { ...problem, hint };
}
