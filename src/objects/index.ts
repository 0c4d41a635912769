// Kubernetes objects as plain data: identity, paths, managed fields, diffs, merges, validation, readiness, redaction
// and YAML. It imports only base/, and touches no file, process or cluster.
//
// Input may have any shape, and 64-bit integers stay exact. A function leaves its arguments unchanged, except for
// `put`, `drop`, `setOrigin`, `flattenLists` and those of normalise.ts and exported.ts.

export {};
