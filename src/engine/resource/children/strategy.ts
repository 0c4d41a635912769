// What the two ways of writing a controller's children have in common. Unlike an app's members, children have no
// inventory: an owner reference marks them, and the caller reads them from an informer.

import { hash } from 'node:crypto';
import { ApiError } from '../../../kube/api-error.ts';
import type { Resource } from '../../../kube/resource.ts';
import type { ApiResponse } from '../../../kube/rest-client.ts';
import type { Writer } from '../../../kube/writer.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { formatPath } from '../../../objects/data/path.ts';
import type { Difference } from '../../../objects/diff.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { rejectedError } from '../../model/rejections.ts';
import { proveValid } from '../server-side/replacement.ts';
import type { Strategy, StrategyContext, WriteStep } from '../strategy.ts';

export interface ChildInput {
  readonly desired: { readonly resource: Resource; readonly object: KubeObject };
  readonly live: KubeObject | undefined;
  readonly owner: KubeObject;
  /** Whether a child that differs is replaced, as opposed to updated. */
  readonly recreates: boolean;
  /** The caller only wants to know which fields differ, and will not carry out the step. */
  readonly isQuery?: boolean;
  readonly dryRuns: DryRunCache;
}

export interface ChildDiff {
  /** The paths that a write would change. */
  readonly fields: readonly string[];
  /** Where the last-applied annotation or `managedFields` is out of date, if it is. That alone needs a write, but no replacement. */
  readonly staleLastApplied?: readonly string[] | undefined;
}

export interface ChildStep extends WriteStep, ChildDiff {
  readonly input: ChildInput;
}

/** A `replace` step is for `ResourceManager.delete`: the hook must see the child gone before it is created again. */
export abstract class ChildStrategy implements Strategy<ChildInput, ChildStep> {
  async diff({ writer }: StrategyContext, input: ChildInput): Promise<ChildStep> {
    const { desired, live, recreates, isQuery } = input;
    if (!live) return { action: 'create', desired, input, fields: [] };
    try {
      const { fields, staleLastApplied } = await this.compare(writer, input, live);
      const differs = fields.length > 0;
      const action = differs && recreates ? 'replace' : differs || staleLastApplied ? 'update' : 'unchanged';
      if (action === 'replace' && !isQuery)
        await proveValid(writer, desired.resource, this.bodyToCreate(input), live, 'Ignore');
      return { action, desired, live, input, fields, staleLastApplied };
    } catch (error) {
      throw error instanceof ApiError ? rejectedError(error, desired, live, true) : error;
    }
  }

  abstract write(context: StrategyContext, step: ChildStep): Promise<ApiResponse<KubeObject>>;

  protected abstract compare(writer: Writer, input: ChildInput, live: KubeObject): Promise<ChildDiff>;

  protected abstract bodyToCreate(input: ChildInput): KubeObject;
}

/** During a rolling update, one child is compared with more than one desired state. */
const RESULTS_PER_CHILD = 3;

/** The fields that the server has said a write would change, so that a child at rest costs no further dry run. */
export class DryRunCache {
  /** By the child's UID, then by a digest of what was asked. */
  readonly byUid = new Map<string | undefined, Map<string, readonly string[]>>();

  get({ metadata }: KubeObject, digest: string): readonly string[] | undefined {
    return this.byUid.get(metadata.uid)?.get(digest);
  }

  set({ metadata }: KubeObject, digest: string, fields: readonly string[]): readonly string[] {
    const recent = [...(this.byUid.get(metadata.uid) ?? [])].slice(1 - RESULTS_PER_CHILD);
    this.byUid.set(metadata.uid, new Map([...recent, [digest, fields]]));
    return fields;
  }
}

export function dryRunDigest(question: unknown): string {
  return hash('sha256', stringifyJson(question), 'base64').slice(0, 22);
}

export function changedPaths(differences: readonly Difference[]): string[] {
  return differences.map(({ path }) => formatPath(path));
}
