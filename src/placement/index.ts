// Decides which clusters get which objects, with how many replicas and which overrides. Fleets and the hub share it.
//
// Everything here is pure and deterministic: the same objects, clusters and rules give the same result in any process.
// An object that no rule changes is shared between clusters, not copied, so callers must not modify a result.

export { distribute, followersOf, type Distribution, type PlacementTarget } from './distribute.ts';
export { divide } from './divide.ts';
export { ignoring } from './ignore.ts';
export { override } from './override.ts';
export { needsPresence, place, replicasOf, type Presence } from './place.ts';
export {
  checkRules,
  choiceProblems,
  ignoreProblems,
  overrideProblems,
  problemIn,
  selectsObject,
  untolerated,
  whyNotSelected,
  type Candidate,
  type ClusterChoice,
  type IgnoreRule,
  type OverrideRule,
  type PlacementRule,
  type PlacementRules,
  type Taint,
} from './rules.ts';
