// Sends a server-side apply. That refuses a list which repeats a key, though a create or an update takes it, so for such
// an object the apply is only a dry run, and its result is written with ordinary requests.

import { groupBy } from '../../../base/collections.ts';
import { ApiError, hasStatus } from '../../../kube/api-error.ts';
import type { Resource } from '../../../kube/resource.ts';
import type { ApiResponse } from '../../../kube/rest-client.ts';
import { retryOnConflict } from '../../../kube/retry-on-conflict.ts';
import type { WriteOptions, Writer } from '../../../kube/writer.ts';
import { valuesAt } from '../../../objects/data/path.ts';
import { copyOf, isMap } from '../../../objects/data/values.ts';
import { fieldsOf, locateField, ourEntry, removeFields, toFieldsV1 } from '../../../objects/fields.ts';
import { listsWithRepeatedKeys, type KeyedList } from '../../../objects/repeated-keys.ts';
import type { KubeObject, ManagedFieldsEntry } from '../../../objects/types.ts';
import { FIELD_MANAGER } from '../../../objects/well-known.ts';
import { removedFields } from './field-takeover.ts';
import { applyDroppingNulls, wholePatch } from './nulls.ts';

export async function sendApply(
  writer: Writer,
  resource: Resource,
  object: KubeObject,
  options: WriteOptions = {},
): Promise<ApiResponse<KubeObject>> {
  try {
    return await applyDroppingNulls(writer, resource, object, options);
  } catch (error) {
    const isRepeat = error instanceof ApiError && error.message.includes('duplicate entries for key');
    const lists = isRepeat ? listsWithRepeatedKeys(object) : [];
    if (lists.length === 0) throw error;
    return applyWithRepeatedKeys(writer, resource, object, lists, { ...options, metadataOnly: false });
  }
}

async function applyWithRepeatedKeys(
  writer: Writer,
  resource: Resource,
  object: KubeObject,
  lists: readonly KeyedList[],
  options: WriteOptions,
): Promise<ApiResponse<KubeObject>> {
  const distinct = withLists(object, lists, ({ items, keyOf }) => [
    ...new Map(items.map((item) => [keyOf(item), item])).values(),
  ]);
  const preview = await applyDroppingNulls(writer, resource, distinct, { ...options, dryRun: true }).catch(
    (error: unknown) => {
      const isFixed =
        hasStatus(error, 422) && ['Job', 'Pod'].includes(object.kind) && object.metadata.uid && !options.fieldManager;
      if (!isFixed) throw error;
      return previewLeavingLists(writer, resource, object, lists, options);
    },
  );
  const result = withLists(preview.body, lists, ({ items, keyOf }, merged) => {
    const declared = groupBy(items, keyOf);
    return [...items, ...merged.filter((item) => !declared.has(keyOf(item)))];
  });

  const written =
    preview.status === 201
      ? await writer.create(
          resource,
          { ...object, metadata: { ...object.metadata, resourceVersion: undefined } },
          options,
        )
      : await patchTo(writer, resource, result, options);
  const manager = options.fieldManager ?? FIELD_MANAGER;
  const isOurs = (entry: ManagedFieldsEntry): boolean => entry.manager === manager && !entry.subresource;
  const applied = preview.body.metadata.managedFields?.filter((entry) => isOurs(entry) && entry.operation === 'Apply');
  // The server has recorded our fields as an update's, which no later apply would remove.
  const managedFieldsFor = ({ metadata }: KubeObject): ManagedFieldsEntry[] => [
    ...(applied ?? []),
    ...(metadata.managedFields ?? []).filter((entry) => !isOurs(entry)),
  ];
  if (options.dryRun)
    return {
      ...written,
      body: { ...written.body, metadata: { ...written.body.metadata, managedFields: managedFieldsFor(written.body) } },
    };
  const { body } = await retryOnConflict(writer, async (conflicts) => {
    const current = (conflicts > 0 && (await writer.get(resource, object.metadata))) || written.body;
    const metadata = { uid: written.body.metadata.uid, resourceVersion: current.metadata.resourceVersion };
    const patch = { metadata: { ...metadata, managedFields: managedFieldsFor(current) } };
    return writer.patch(resource, object.metadata, patch, options);
  });
  // The caller records the values as its own, so it must not see what somebody has written since.
  return {
    ...written,
    body: { ...written.body, metadata: { ...written.body.metadata, managedFields: body.metadata.managedFields } },
  };
}

/**
 * The lists of a Job or a Pod cannot change, not even in a dry run. Another manager can leave them out without removing
 * them, so the rest is tried under another name, and what we have dropped is removed here.
 */
async function previewLeavingLists(
  writer: Writer,
  resource: Resource,
  object: KubeObject,
  lists: readonly KeyedList[],
  options: WriteOptions,
): Promise<ApiResponse<KubeObject>> {
  const fieldManager = `${FIELD_MANAGER}-preview`;
  const rest = withLists(object, lists, () => undefined);
  const answer = await applyDroppingNulls(writer, resource, rest, { ...options, fieldManager, dryRun: true });
  const { metadata } = answer.body;
  const [ours, tried] = [ourEntry(metadata), metadata.managedFields?.find(({ manager }) => manager === fieldManager)];
  const fields = [...fieldsOf(ours, tried)].filter((field) => locateField(object, field));
  const managedFields = [{ ...tried, manager: FIELD_MANAGER, fieldsV1: toFieldsV1(fields) }];
  const body = removeFields(answer.body, removedFields(answer.body, object, []));
  return { ...answer, body: { ...body, metadata: { ...body.metadata, managedFields } } };
}

function withLists(
  object: KubeObject,
  lists: readonly KeyedList[],
  itemsFor: (list: KeyedList, current: readonly unknown[]) => unknown[] | undefined,
): KubeObject {
  const copy = copyOf(object);
  for (const list of lists) {
    const [[holder], name] = [valuesAt(copy, list.path.slice(0, -1)), list.path.at(-1) as string];
    if (!isMap(holder)) continue;
    holder[name] = itemsFor(list, (holder[name] as unknown[] | undefined) ?? []);
    if (!holder[name]) delete holder[name];
  }
  return copy;
}

/** `result` has the version that the dry run saw, which is the patch's precondition. */
async function patchTo(
  writer: Writer,
  resource: Resource,
  result: KubeObject,
  options: WriteOptions,
): Promise<ApiResponse<KubeObject>> {
  const live = (await writer.get(resource, result.metadata)) ?? result;
  const precondition = { op: 'add', path: '/metadata/resourceVersion', value: result.metadata.resourceVersion };
  return writer.patch(resource, result.metadata, [...wholePatch(live, result), precondition], options);
}
