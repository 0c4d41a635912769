import { hash } from 'node:crypto';
import { ApiError } from '../../../kube/api-error.ts';
import { Writer } from '../../../kube/writer.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { child as valueIn, formatPath } from '../../../objects/data/path.ts';
import { toPlain } from '../../../objects/data/plain.ts';
import { isMap, omit } from '../../../objects/data/values.ts';
import { locateField, pathOf, type Field } from '../../../objects/fields.ts';
import { isBuiltInGroup } from '../../../objects/identity.ts';
import { normalise } from '../../../objects/normalise.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { contentVersionOf } from '../../model/live-object.ts';
import { ConflictError } from '../../model/rejections.ts';
import { differencesOf } from '../field-changes.ts';
import { NEVER_STORED } from '../server-side/diff.ts';
import { takeOverFields } from '../server-side/field-takeover.ts';
import { applyDroppingNulls } from '../server-side/nulls.ts';
import { CHILD_LAST_APPLIED_ANNOTATION, lastAppliedFields, withoutServerFields } from './last-applied.ts';
import { remember, withOwner, type Answer, type ChildStrategy, type DesiredChild, type OwnerScope } from './types.ts';

/** A map may be left out of a declaration and still be there, with what others have put in it. */
function isEnclosing(field: Field, live: KubeObject): boolean {
  return isMap(locateField(live, field)?.reduce<unknown>(valueIn, live));
}

export function serverSideApply(fieldManager: string): ChildStrategy {
  const bodyOf = ({ owner }: OwnerScope, { object, resource }: DesiredChild): KubeObject => {
    const copy = toPlain(omit(withoutServerFields(object), ['status']), isBuiltInGroup(resource.group)) as KubeObject;
    copy.metadata = toPlain(copy.metadata, true) as KubeObject['metadata'];
    normalise(copy);
    return withOwner(copy, owner);
  };
  const questionOf = ({ object }: DesiredChild, { metadata }: KubeObject): string =>
    hash('sha256', contentVersionOf(metadata) + stringifyJson(withoutServerFields(object)), 'base64').slice(0, 22);
  const send = (family: OwnerScope, child: DesiredChild, preconditions: object, dryRun = false): Promise<Answer> => {
    const body = bodyOf(family, child);
    return applyDroppingNulls(
      new Writer(family.client),
      child.resource,
      { ...body, metadata: { ...body.metadata, ...preconditions } },
      { fieldManager, dryRun },
    );
  };
  const settled = (family: OwnerScope, child: DesiredChild, answer: Answer): Answer => {
    remember(family, answer.body.metadata, questionOf(child, answer.body), []);
    return answer;
  };

  return {
    async compare(family, child, live) {
      const { uid = '', resourceVersion } = live.metadata;
      const question = questionOf(child, live);
      const known = family.verdicts.get(uid)?.get(question);
      if (known) return { fields: known };
      const wanted = bodyOf(family, child);
      const dropped = lastAppliedFields(live).filter(
        (field) => !locateField(wanted, field) && !isEnclosing(field, live),
      );
      if (dropped.length > 0) return { fields: dropped.map((field) => formatPath(pathOf(field))) };
      try {
        const { body } = await send(family, child, { uid, resourceVersion }, true);
        const fields = differencesOf(live, body, child.resource.hasStatus).map(({ path }) => formatPath(path));
        return { fields: remember(family, live.metadata, question, fields) };
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        if (error.status === 404 || error.status === 409) throw new ConflictError();
        if (error.status !== 422) throw error;
        // It cannot be changed in place, or it is invalid. Only an attempt to replace it tells which.
        return { fields: remember(family, live.metadata, question, [error.causes[0]?.field || 'spec']) };
      }
    },

    creationOf: bodyOf,

    // A forced apply would otherwise take over whatever has the name.
    create: async (family, child) =>
      settled(family, child, await send(family, child, { resourceVersion: NEVER_STORED })),

    async update(family, child, live) {
      const { uid, annotations } = live.metadata;
      let { resourceVersion } = live.metadata;
      if (annotations?.[CHILD_LAST_APPLIED_ANNOTATION] !== undefined) {
        const managedFields = takeOverFields(live, lastAppliedFields(live), fieldManager);
        const patch = {
          metadata: { uid, resourceVersion, managedFields, annotations: { [CHILD_LAST_APPLIED_ANNOTATION]: null } },
        };
        const { body } = await new Writer(family.client).patch(child.resource, live.metadata, patch, { fieldManager });
        family.cache.assume(child.resource, body);
        ({ resourceVersion } = body.metadata);
      }
      return settled(family, child, await send(family, child, { uid, resourceVersion }));
    },
  };
}
