import type { DocumentLookup } from '../../objects/document-cache.ts';
import type { EmptyFile } from '../../objects/empty-files.ts';
import type { RendererInput } from '../../objects/renderer-inputs.ts';
import type { PreparedObjects } from '../desired/prepare.ts';
import type { ApplySetParent } from '../record/parent.ts';
import type { PlanData } from './plan-data.ts';
import type { ComponentSelection } from './selection.ts';

export interface LoadedObjects extends PreparedObjects {
  readonly emptyFiles: readonly EmptyFile[];
  readonly inputs: readonly RendererInput[] | undefined;
}

/** What the planner is reading while the source loads. */
export interface PlannerReads {
  /** With this, a loader may hand over known documents unparsed. */
  readonly documentLookup: Promise<DocumentLookup | undefined>;
  readonly parent: Promise<ApplySetParent | undefined>;
}

export interface ComputeRequest extends Pick<
  PlanData,
  'app' | 'operation' | 'policy' | 'readiness' | 'description' | 'restoredRenders'
> {
  readonly selection: ComponentSelection | undefined;
  readonly namespaces?: readonly string[] | undefined;
  readonly waits: boolean;
  readonly listsNewAppFromCache: boolean | undefined;
  readonly load: (reads: PlannerReads) => Promise<LoadedObjects>;
}
