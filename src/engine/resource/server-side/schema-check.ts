import { getOrSet } from '../../../base/collections.ts';
import { ApiError, rejectionOf } from '../../../kube/api-error.ts';
import type { Client } from '../../../kube/client.ts';
import { Writer } from '../../../kube/writer.ts';
import { outlineOf } from '../../../objects/schema.ts';
import type { App } from '../../model/app.ts';
import type { DesiredObject } from '../../model/desired-object.ts';
import { rejectedError } from '../../model/rejections.ts';
import { creationOf } from './diff.ts';

/**
 * In a namespace that does not exist, a dry run still finds unknown fields and wrong types before it fails for the
 * namespace. Those depend only on an object's outline, its keys and types, so one request serves all the objects that share one.
 */
export function schemaChecker(client: Client, app: App): (item: DesiredObject) => Promise<void> {
  const answers = new Map<string, Promise<ApiError | undefined>>();
  const ask = async (item: DesiredObject): Promise<ApiError | undefined> => {
    const isFinal = (error: unknown): boolean => error instanceof ApiError && error.unreachableWebhook !== undefined;
    const options = { dryRun: true, metadataOnly: true, isFinal };
    const answer = await new Writer(client).apply(item.resource, creationOf(item, app), options).catch(rejectionOf);
    return answer instanceof ApiError && answer.isSchemaMismatch ? answer : undefined;
  };
  return async (item) => {
    const { metadata: _, ...content } = item.object;
    const outline = item.object.apiVersion + item.kind + outlineOf(content) + Object.keys(item.object.metadata).join();
    const rejection = (await getOrSet(answers, outline, () => ask(item))) && (await ask(item));
    if (rejection) throw rejectedError(rejection, item);
  };
}
