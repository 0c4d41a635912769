// Turns files into objects: YAML and JSON, kustomizations, charts, Jsonnet, modules, projects and git checkouts. It
// never writes to a cluster, and reads one only for a chart or a module that asks about it.
//
// A source loads whole or throws, since a missing object would be pruned. Loaded objects are not validated yet, and
// remember their file and line. A `SourceAccess` hears of each path before it is read, and may forbid it. A list of
// objects carries the files that gave none, and the renderers' inputs: copy it with `carrying` or `concatenated`.

export { loadComponent, unusedParamWarnings } from './component.ts';
export type {
  ChartCluster,
  ParamsCluster,
  ParamsRead,
  ProgramContext,
  SourceAccess,
  SourceContext,
} from './context.ts';
export { edited, keyedBy } from './edits.ts';
export { FileTracker } from './file-tracker.ts';
export { changesWithin, FILE_DEBOUNCE, waitForFileChange } from './file-watcher.ts';
export { findUpwards, PROJECT_FILE, readBytes, readDocuments, readStream } from './files.ts';
export { reportImports } from './formats/code-inputs.ts';
export { carrying, concatenated } from './inputs.ts';
export { importModule } from './formats/module-evaluation.ts';
export { withModuleThread } from './formats/module-thread.ts';
export { loadKustomize } from './formats/kustomize/lazy.ts';
export { withPrivateFolder } from './formats/programs.ts';
export { confinedTo } from './confinement.ts';
export { hasPassword, serverOf, withoutLogin } from './git/address.ts';
export { parseKeyFile, readKeyFile, type KeyFile } from './git/keys.ts';
export { runGit, type GitContext } from './git/program.ts';
export { CommitError, Repository, type Checkout } from './git/repository.ts';
export type { Signers } from './git/signatures.ts';
export { workTreeCommit } from './git/work-tree.ts';
export { checkTreeSize, type SourceLimits } from './limits.ts';
export { loadChartClients, loadGitMirror } from './mirrors.ts';
export type { MirroredRef } from './git/mirror.ts';
export { readOverrides } from './overrides.ts';
export { explainLayers, withFiles, withSettings, type Layer, type Overrides, type Setting } from './params.ts';
export { isKustomization, isOciAddress, loadPaths, MODULE } from './paths.ts';
export { ProjectEnvironment } from './project/environment.ts';
export {
  clusterFields,
  ignoreRule,
  overrideRule,
  placementRule,
  resourceSelector,
  selector,
  validated,
} from './project/fleet-schema.ts';
export { loadLocking, loadProjects } from './project/lazy.ts';
export type { LockChange } from './project/lock.ts';
export { readParamsFrom } from './project/params-from.ts';
export { sharedFields } from './project/schema.ts';
export { problemFactory, schemaProblems } from './schema-problems.ts';
export { readValues, VALUES_LAYER } from './values-file.ts';
