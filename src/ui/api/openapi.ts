// The OpenAPI description, from the table of routes and the schemas of their answers.

import * as z from 'zod';
import { VERSION } from '../../base/version.ts';
import { mapValues, omit } from '../../objects/data/values.ts';
import { ROUTES, type RouteKey } from './routes.ts';
import { failure, named, RESPONSES } from './schemas.ts';

const JSON_TYPE = 'application/json';
const STREAM_TYPES: Partial<Record<RouteKey, string>> = {
  'POST /api/v1/apps/{id}/run': 'application/x-ndjson',
  'GET /api/v1/events': 'text/event-stream',
};
const TEXT = { type: 'string' };
const CONTEXT = { name: 'context', in: 'query', schema: TEXT, description: "One of the session's contexts." };

const uri = (id: string | undefined): string => `#/components/schemas/${id}`;
const bare = (schema: object): object => omit(schema as Record<string, unknown>, ['$schema', '$id']);
const answer = (description: string, type: string, schema: z.ZodType): object => ({
  description,
  content: { [type]: { schema: { $ref: uri(named.get(schema)?.id) } } },
});

export function describeApi(): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const key of Object.keys(ROUTES) as RouteKey[]) {
    const [method = '', path = ''] = key.split(' ');
    (paths[path.replace('{id}', '{namespace}/{name}')] ??= {})[method.toLowerCase()] = operationOf(key);
  }
  return {
    openapi: '3.1.0',
    info: { title: 'trueup', version: VERSION, description: 'Later releases may add fields, routes and events.' },
    security: [{ session: [] }],
    paths,
    components: {
      // As input, an object may have more fields than it lists.
      schemas: mapValues(z.toJSONSchema(named, { io: 'input', uri }).schemas, bare),
      securitySchemes: {
        session: { type: 'apiKey', in: 'header', name: 'Cookie', description: 'The cookies that signing in has set.' },
        csrf: { type: 'apiKey', in: 'header', name: 'X-CSRF-Token', description: "The session's csrfToken." },
      },
    },
  };
}

function operationOf(key: RouteKey): object {
  const { summary, input } = ROUTES[key];
  const [isPost, schema] = [key.startsWith('POST'), z.toJSONSchema(input, { io: 'input' })];
  const inPath = key.includes('{id}') ? ['namespace', 'name'] : [];
  const inQuery = isPost ? [] : Object.entries(schema.properties ?? {});
  return {
    summary,
    parameters: [
      ...inPath.map((name) => ({
        name,
        in: 'path',
        required: true,
        schema: TEXT,
        description: "Half of the app's id.",
      })),
      ...inQuery.map(([name, own]) => ({ name, in: 'query', required: schema.required?.includes(name), schema: own })),
      CONTEXT,
    ],
    ...(isPost && {
      requestBody: { required: true, content: { [JSON_TYPE]: { schema: bare(schema) } } },
      security: key === 'POST /api/v1/session' ? [] : [{ session: [], csrf: [] }],
    }),
    responses: {
      200: answer(
        'The answer. A stream has one for each line or event.',
        STREAM_TYPES[key] ?? JSON_TYPE,
        RESPONSES[key],
      ),
      default: answer('A failure.', JSON_TYPE, failure),
    },
  };
}
