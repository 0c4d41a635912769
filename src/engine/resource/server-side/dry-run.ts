// What an existing object will look like after our write, from dry runs wherever the server allows them.

import { hasStatus, type ApiError } from '../../../kube/api-error.ts';
import type { Resource } from '../../../kube/resource.ts';
import type { WriteOptions, Writer } from '../../../kube/writer.ts';
import { parsePath, type Path } from '../../../objects/data/path.ts';
import { equal } from '../../../objects/data/values.ts';
import { asStored } from '../../../objects/diff.ts';
import { pathOf, removeFields, type FieldPath } from '../../../objects/fields.ts';
import { mergeDeclared, undeclaredFields } from '../../../objects/merging/server-side.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { immutableCauses } from '../../model/rejections.ts';
import { removedFields, withContents } from './field-takeover.ts';
import { applyDroppingNulls, emptiesSomething, wholePatch } from './nulls.ts';

export interface DryRunResult {
  readonly after: KubeObject;
  readonly takeover: readonly FieldPath[];
  /** The fields among `takeover` that made a declared field invalid. */
  readonly blockers: readonly FieldPath[];
  readonly warnings: readonly string[];
  /** An apply would not give `after`, so the object must first be patched to this. */
  readonly whole?: KubeObject;
}

/** Bounds the dry runs spent on one object. */
const MOST_SUSPECTS = 40;

export class DryRun {
  readonly #writer: Writer;
  readonly #resource: Resource;
  readonly #live: KubeObject;
  readonly #body: KubeObject;
  readonly #options: WriteOptions;

  constructor(
    writer: Writer,
    resource: Resource,
    live: KubeObject,
    body: KubeObject,
    isFinal: WriteOptions['isFinal'],
  ) {
    this.#writer = writer;
    this.#resource = resource;
    this.#live = live;
    this.#body = body;
    this.#options = { dryRun: true, isFinal };
  }

  async apply(takeover: readonly FieldPath[]): Promise<DryRunResult> {
    const body = { ...this.#body, metadata: { ...this.#body.metadata, uid: this.#live.metadata.uid } };
    if (emptiesSomething(body, removedFields(this.#live, body, takeover))) {
      const whole = this.#merged(takeover);
      return { after: await this.#dryRunWhole(whole), takeover, blockers: [], warnings: [], whole };
    }
    let applied;
    try {
      applied = await applyDroppingNulls(this.#writer, this.#resource, body, this.#options);
    } catch (error) {
      if (!hasStatus(error, 422) || immutableCauses(error).length > 0) throw error;
      return this.#withoutBlockers(takeover, error);
    }
    // The takeover has not been written, so the dry run still has those fields. They are removed here.
    return {
      after: await this.without(applied.body, takeover),
      takeover,
      blockers: [],
      warnings: applied.warnings,
    };
  }

  /** `after`, once these fields have been taken over and removed, and the server has put its defaults back. */
  async without(after: KubeObject, takeover: readonly FieldPath[]): Promise<KubeObject> {
    if (takeover.length === 0) return after;
    const stripped = removeFields(after, removedFields(this.#live, this.#body, takeover));
    return equal(stripped, after) ? after : { ...(await this.#dryRunWhole(stripped)), metadata: stripped.metadata };
  }

  /** Our best guess, for when the server cannot be asked. */
  guess(takeover: readonly FieldPath[]): KubeObject {
    return asStored(this.#merged(takeover), this.#live) as KubeObject;
  }

  #merged(takeover: readonly FieldPath[]): KubeObject {
    return mergeDeclared(
      removeFields(this.#live, removedFields(this.#live, this.#body, takeover)),
      this.#body,
      this.#live,
    );
  }

  /**
   * A field that is not ours can make the declared ones invalid: a default for another strategy, a `value` set by
   * hand beside our `valueFrom`. Tries the undeclared fields near each rejected path, and keeps the removals that help.
   */
  async #withoutBlockers(inherited: readonly FieldPath[], rejection: ApiError): Promise<DryRunResult> {
    const rejectedPaths = rejection.causes.flatMap(({ field }) => [parsePath(field) ?? []]);
    const suspects = undeclaredFields(this.#live, this.#body)
      .map((field) => ({ field, distance: Math.min(...rejectedPaths.map((path) => distance(pathOf(field), path))) }))
      .filter((suspect) => suspect.distance <= 2)
      .sort((a, b) => a.distance - b.distance)
      .slice(0, MOST_SUSPECTS);

    let [blockers, remaining]: [FieldPath[], ApiError] = [[], rejection];
    for (const tried of [...(inherited.length > 0 ? [[]] : []), ...suspects.map(({ field }) => [field])]) {
      const candidates = [...blockers, ...tried];
      const takeover = [...inherited, ...candidates.flatMap((field) => withContents(field, this.#live.metadata))];
      try {
        return {
          after: await this.#dryRunWhole(this.#merged(takeover)),
          takeover,
          blockers: candidates,
          warnings: [],
        };
      } catch (error) {
        if (!hasStatus(error, 422)) throw error;
        if (error.causes.length < remaining.causes.length) [blockers, remaining] = [candidates, error];
      }
    }
    throw remaining;
  }

  async #dryRunWhole(object: KubeObject): Promise<KubeObject> {
    return (await this.#writer.patch(this.#resource, object.metadata, wholePatch(this.#live, object), this.#options))
      .body;
  }
}

/** How many steps up from a rejected path one must go to reach a field's parent. List positions are not compared. */
function distance(field: Path, rejectedPath: Path): number {
  const parent = field.slice(0, -1);
  const encloses =
    parent.length > 0 &&
    parent.every((step, index) =>
      typeof step === 'string' ? step === rejectedPath[index] : typeof rejectedPath[index] === 'number',
    );
  if (!encloses || field[0] === 'metadata' || field[0] === 'status') return Infinity;
  return field.at(-1) === rejectedPath[parent.length] ? 0 : Math.max(rejectedPath.length - parent.length, 1);
}
