import { isMap, mapAt, type JsonObject } from '../objects/data/values.ts';
import { ApiError, tolerate } from './api-error.ts';
import type { Client } from './client.ts';
import { apiPath } from './resource.ts';

/** The OpenAPI v3 schemas of one API version, by name. There are none if it is unavailable, or publishes none. */
export async function readSchemas(
  client: Client,
  groupVersion: { group: string; version: string },
): Promise<[string, JsonObject][]> {
  const response = await client.rest
    .send({
      method: 'GET',
      path: `/openapi/v3${apiPath(groupVersion)}`,
      isFinal: (error) => error instanceof ApiError && error.status !== 429,
    })
    .catch(tolerate(404, 500, 502, 503, 504));
  return Object.entries(mapAt(response?.body, 'components.schemas')).filter((entry): entry is [string, JsonObject] =>
    isMap(entry[1]),
  );
}
