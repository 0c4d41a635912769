// Decides which clusters get which objects, with how many replicas and which overrides. Fleets and the hub share it.
//
// Everything here is pure and deterministic: the same objects, clusters and rules give the same result in any process.
// An object that no rule changes is shared between clusters, not copied, so callers must not modify a result.

export {};
