// Clients of the web view's API. Every answer that a test gets through one is checked against the OpenAPI description.

import { request as httpRequest } from 'node:http';
import { createInterface } from 'node:readline';
import { text as textOf } from 'node:stream/consumers';
import { createGunzip } from 'node:zlib';
import { Validator } from '@cfworker/json-schema';
import { expect } from 'vitest';
import { eventually } from './process.js';

/** The operations that have given a test an answer with status 200, such as `get /api/v1/apps`. */
export const answered = new Set();
let description;
const validators = new Map();

/** Users must expect more fields than are described, but a test fails on any. */
const closed = (value) =>
  JSON.parse(JSON.stringify(value), (key, inner) =>
    key !== 'properties' && inner?.type === 'object' && inner.properties
      ? { ...inner, additionalProperties: false }
      : inner,
  );

function expectDescribed(method, url, status, value) {
  const path = new URL(url, 'http://x').pathname.replace(/^(\/api\/v1\/apps)\/[^/]+\/[^/]+/, '$1/{namespace}/{name}');
  const { responses } = description.paths[status === 200 ? path : '/api/v1/apps'][status === 200 ? method : 'get'];
  const [{ schema }] = Object.values((responses[status] ?? responses.default).content);
  if (!validators.has(schema.$ref))
    validators.set(schema.$ref, new Validator(closed({ ...schema, components: description.components }), '2020-12'));
  expect(validators.get(schema.$ref).validate(value).errors, `${method} ${url}`).toEqual([]);
  if (status === 200) answered.add(`${method} ${path}`);
}

/** Keeps cookies as a browser does, for all ports alike. Unlike `fetch`, it lets a test set any header. */
export function userAgent(context, origin, cookies = new Map()) {
  const open = (url, { method = 'GET', headers, body } = {}) =>
    new Promise((resolve, reject) => {
      const cookie = [...cookies].map((pair) => pair.join('=')).join('; ');
      const all = Object.entries({ cookie, 'accept-encoding': 'gzip', ...headers }).filter(([, value]) => value);
      const options = { method, headers: Object.fromEntries(all), agent: false };
      const request = httpRequest(new URL(url, origin), options, (response) => {
        for (const [, name, value] of (response.headers['set-cookie'] ?? []).map((line) => /^(.*?)=([^;]*)/.exec(line)))
          if (value) cookies.set(name, value);
          else cookies.delete(name);
        const isCompressed = response.on('error', () => {}).headers['content-encoding'] === 'gzip';
        const stream = isCompressed ? response.pipe(createGunzip()) : response;
        resolve({ status: response.statusCode, headers: response.headers, stream, close: () => request.destroy() });
      });
      request.on('error', reject).end(body);
      context.onTestFinished(() => void request.destroy());
    });
  const send = async (url, options) => {
    const { stream, ...response } = await open(url, options);
    return { ...response, text: await textOf(stream) };
  };
  const postOptions = (body, headers) => ({
    method: 'POST',
    body: typeof body === 'string' ? body : JSON.stringify(body),
    headers: { 'content-type': 'application/json', origin, 'x-csrf-token': agent.session?.csrfToken, ...headers },
  });
  const call = async (path, options) => {
    const { status, headers, text } = await send(`/api/v1/${path}`, options);
    const isRun = headers['content-type'].includes('ndjson');
    const values = (isRun ? text.trimEnd().split('\n') : [text]).map((line) => JSON.parse(line));
    for (const value of description ? values : [])
      expectDescribed(options.method.toLowerCase(), `/api/v1/${path}`, status, value);
    agent.seen += text;
    return { status, headers, body: isRun ? values : values[0], code: values[0].errors?.[0]?.code };
  };
  const must = async (answer) => {
    const { status, body } = await answer;
    expect(status, JSON.stringify(body)).toBe(200);
    return body;
  };

  const agent = {
    origin,
    cookies,
    /** The text of every answer and event so far. */
    seen: '',
    open,
    send,
    postOptions,
    tryGet: (path, headers) => call(path, { method: 'GET', headers }),
    tryPost: (path, body = {}, headers = {}) => call(path, postOptions(body, headers)),
    get: (path) => must(agent.tryGet(path)),
    post: (path, body) => must(agent.tryPost(path, body)),
    /** Resolves to the document, once it passes the test. The API reads from informers, which lag. */
    until: async (path, isWanted) => {
      let last;
      return eventually(async () => {
        last = await agent.tryGet(path);
        return last.status === 200 && isWanted(last.body) && last.body;
      }, 45_000).catch((error) => Promise.reject(new Error(`${error.message}\n${JSON.stringify(last?.body)}`)));
    },
    /** Plans, and runs that plan. Resolves to the plan and the run's events. */
    act: async (id, request) => {
      const plan = await agent.post(`apps/${id}/plan`, request);
      expect(plan.errors).toEqual([]);
      const events = await agent.post(`apps/${id}/run`, { ...request, plan: plan.plan });
      expect(events.at(-1)).toMatchObject({ type: 'done', state: 'succeeded' });
      return { plan, events };
    },
    /** Opens the event stream. `rows` follows the list, as the page would. */
    follow: async (query = '') => {
      const { stream, close } = await open(`/api/v1/events?${query}`);
      const [events, rows] = [[], new Map()];
      let [name, checked] = ['', 0];
      createInterface({ input: stream })
        .on('line', (line) => {
          if (line.startsWith('event: ')) name = line.slice(7);
          if (!line.startsWith('data: ')) return;
          const data = JSON.parse(line.slice(6));
          agent.seen += line;
          events.push({ [name]: data });
          if (name === 'apps') rows.clear();
          for (const row of data.apps ?? data.changed ?? []) rows.set(row.id, row);
          for (const id of data.removed ?? []) rows.delete(id);
        })
        .on('error', () => {});
      const last = (wanted) => events.findLast((event) => event[wanted])?.[wanted];
      const until = async (isWanted) => {
        const found = await eventually(isWanted, 45_000).catch((error) =>
          Promise.reject(new Error(`${error.message}\n${JSON.stringify(events.slice(-3))}`)),
        );
        for (; checked < events.length; checked++) expectDescribed('get', '/api/v1/events', 200, events[checked]);
        return found;
      };
      return { events, rows, last, until, close };
    },
    /** The same browser, at another address. */
    at: (other) => Object.assign(userAgent(context, other, cookies), { session: agent.session }),
    /** Goes through the provider's page. Resolves to the path at which the browser arrives. */
    signInAs: async (user, next = '/', tamper = (url) => url) => {
      let url = new URL(`/auth/login?next=${encodeURIComponent(next)}`, origin);
      while (url.origin !== origin || url.pathname.startsWith('/auth/')) {
        const form = { method: 'POST', body: `user=${user}` };
        const { headers, text } = await send(tamper(url), url.pathname.startsWith('/interaction/') ? form : {});
        expect(headers.location, text).toBeDefined();
        url = new URL(headers.location, url);
      }
      if (!url.searchParams.has('login_error')) await agent.load();
      return url.pathname + url.search;
    },
    load: async () => {
      description ??= await agent.get('openapi.json');
      agent.session = await agent.get('session');
    },
  };
  return agent;
}

/** `trueup ui`, until the test ends. `address()` resolves to one that has not been used. */
export async function startUi(context, t, args = [], options = {}) {
  const running = t.trueup(['ui --no-open', ...args], options);
  context.onTestFinished(async ({ task }) => {
    running.child.kill('SIGTERM');
    await running;
    if (task.result?.state === 'fail') console.error(running.output().slice(-3000));
  });
  let used = 0;
  const printed = () => {
    if (running.child.exitCode !== null) throw new Error(`it has ended:\n${running.output()}`);
    return running.output().match(/^http:\S+(?=\n)/gm) ?? [];
  };
  const { origin } = new URL(await eventually(() => printed()[0]));
  const address = async () => eventually(() => printed()[used]).finally(() => used++);
  const signIn = async () => {
    const agent = userAgent(context, origin);
    await agent.post('session', { token: (await address()).split('#token=')[1] });
    await agent.load();
    return agent;
  };
  return { origin, running, address, signIn };
}
