// Writes TypeScript declarations for Kubernetes kinds, from a cluster's OpenAPI or from CRDs.
//
//   clusterDeclarations or crdDeclarations → planFolder → updateFolder
//
// The same schemas always give the same text. A folder stands alone: it imports no package, and has the built-in kinds
// too. A file that `trueup types` did not write is never changed.

export { clusterDeclarations } from './from-cluster.ts';
export { crdDeclarations } from './from-crds.ts';
export { planFolder, updateFolder, type FileChange } from './folder.ts';
export type { Declarations } from './files.ts';
