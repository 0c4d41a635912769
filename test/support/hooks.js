import { isObjectWrite } from './relay.js';

/** For the last argument of `job` and the like. */
export const hook = (events, more = {}) => ({
  annotations: Object.fromEntries(
    Object.entries({ hook: events, ...more }).map(([key, value]) => [`trueup.dev/${key}`, String(value)]),
  ),
});

export const marked = (annotations) => ({ annotations });

/** The writes that the relay has seen, such as `+migrate` and `-migrate`, and makes it forget them. */
export function writesOf({ relay }) {
  const writes = relay.requests.filter((request) => isObjectWrite(request) && !request.body.includes('ttlSeconds'));
  relay.reset();
  return writes.map(({ method, path }) => (method === 'DELETE' ? '-' : '+') + /([^/?]+)(\?|$)/.exec(path)[1]);
}
