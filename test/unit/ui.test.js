import { randomBytes } from 'node:crypto';
import { IncomingMessage, ServerResponse } from 'node:http';
import { expect, test } from 'vitest';
import { rollbackWaves } from '../../src/app/recorded-fleet.ts';
import { uiSettingsOf } from '../../src/cli/ui-settings.ts';
import { SealedCookie } from '../../src/ui/auth/cookies.ts';
import { identityOf } from '../../src/ui/auth/identity.ts';
import { ownPath } from '../../src/ui/auth/oidc-login.ts';
import { siteOriginOf } from '../../src/ui/http/request.ts';
import { rowOf } from '../../src/ui/view/rows.ts';
import { visible } from '../../web/lib/text.ts';
import { syncProgress } from '../../web/plan/sync-progress.ts';

const FLAGS = { ui: true, oidcIssuer: 'https://id.example', oidcClientId: 'trueup' };

test.for([
  [{ readOnly: true }, 'need --ui'],
  [{ oidcIssuer: 'https://id.example' }, 'need --ui'],
  [{ ui: true }, 'needs --oidc-issuer and --oidc-client-id'],
  [{ ...FLAGS, oidcIssuer: 'http://id.example' }, 'must be an https:// URL'],
  [{ ...FLAGS, oidcIssuer: 'id.example' }, 'must be an https:// URL'],
  [{ ...FLAGS, oidcIssuer: 'https://id.example/.well-known/openid-configuration' }, '.well-known'],
  [{ ...FLAGS, uiUrl: 'http://trueup.example' }, 'must be an https:// URL'],
  [{ ...FLAGS, uiUrl: 'https://example.com/trueup' }, 'cannot have a path'],
  [{ ...FLAGS, uiUrl: 'https://me:secret@trueup.example' }, 'cannot have a login'],
  [{ ...FLAGS, oidcGroupsPrefix: 'system:' }, 'never impersonated'],
])('the flags %j are refused', ([flags, message]) => {
  expect(() => uiSettingsOf(flags)).toThrow(message);
});

test.for([
  [{ email: 'a@b', groups: 'one' }, {}, { user: 'a@b', groups: ['one'] }],
  [
    { email: 'a@b', groups: ['b', 'a', 'b', 7, '', 'x\ny', 'system:nodes', 'a '] },
    {},
    { user: 'a@b', groups: ['a', 'b'] },
  ],
  [{ email: 'é@b', email_verified: 'true' }, {}, { user: 'é@b', groups: [] }],
  [{ sub: 'a', email_verified: false }, { oidcUsernameClaim: 'sub' }, { user: 'a', groups: [] }],
  [
    { email: 'system:a', roles: ['system:masters'] },
    { oidcUsernamePrefix: 'sso:', oidcGroupsClaim: 'roles', oidcGroupsPrefix: 'sso:' },
    { user: 'sso:system:a', groups: ['sso:system:masters'] },
  ],
  [{ email: 'em:admin' }, { oidcUsernamePrefix: 'syst' }, 'nobody may sign in'],
  [{ email: ' system:admin' }, {}, 'nobody may sign in'],
  [{ email: 'a@b', email_verified: 'false' }, {}, 'not verified'],
  [{ email: ['a@b'] }, {}, 'no claim "email"'],
])('the claims %j with %j', ([claims, flags, expected]) => {
  const identify = () => identityOf(claims, uiSettingsOf({ ...FLAGS, ...flags }).oidc);
  if (typeof expected === 'string') expect(identify).toThrow(expected);
  else expect(identify()).toEqual(expected);
});

test('a sign-in returns only to a path of the site', () => {
  const foreign = [
    null,
    '',
    'https://a.example',
    '//a.example',
    '/\\a.example',
    '/\t/a.example',
    '/a\r\nb: c',
    '/auth/login',
  ];
  expect(foreign.map(ownPath)).toEqual(foreign.map(() => '/'));
  expect(ownPath('/apps/a/b?q=%20#c')).toBe('/apps/a/b?q=%20#c');
});

test.for([
  ['[::1]:8080', undefined, 'http://[::1]:8080'],
  ['TrueUp.example:443', 'https://trueup.example', 'https://trueup.example'],
  ['trueup.example:8443', 'https://trueup.example'],
  ['a.example@127.0.0.1:8080', undefined],
  ['127.0.0.1.a.example:8080', undefined],
  [undefined, undefined],
])('the Host %s of a site at %s', ([host, site, expected]) => {
  const find = () => siteOriginOf({ headers: { host }, socket: { localPort: 8080 } }, site && new URL(site));
  if (expected) expect(find()).toBe(expected);
  else expect(find).toThrow('is served only at');
});

test('a cookie opens only under its own name and key, and until it expires', () => {
  const [key, attributes] = [randomBytes(32), { isSecure: false, sameSite: 'Lax' }];
  const sealed = (value) => {
    const response = new ServerResponse(new IncomingMessage());
    new SealedCookie(key, 'a', attributes).write(response, value);
    return response.getHeader('set-cookie')[0].split(';')[0];
  };
  const open = (cookie, name = 'a', own = key) => new SealedCookie(own, name, attributes).read({ headers: { cookie } });
  const value = { user: 'me', expires: Date.now() + 3_600_000 };
  expect(open(`other=x=y; ${sealed(value)}`)).toEqual(value);
  expect(open(sealed(value), 'a', randomBytes(32))).toBeUndefined();
  expect(open(sealed(value).replace('a.0', 'b.0'), 'b')).toBeUndefined();
  expect(open(sealed({ ...value, expires: Date.now() - 1 }))).toBeUndefined();
});

const DRIFT = [{ object: { kind: 'Service', namespace: 'n', name: 's' }, drift: 'spec.type changed by x' }];

test.for([
  [undefined, {}, 'none', 'The app is healthy, with 1 object ready.'],
  [undefined, { health: 'progressing', healthReason: 'it rolls' }, 'busy', 'It rolls.'],
  [undefined, { health: 'unknown', healthReason: 'forbidden' }, 'none', 'Its health is not known: forbidden.'],
  [
    'Paused',
    { sync: 'paused', syncReason: 'paused since 2026-01-02T03:04:05Z: why' },
    'waiting',
    'The app is paused: why.',
  ],
  [undefined, { sync: 'paused', drift: DRIFT }, 'trouble', 'Service n/s has drifted: spec.type changed by x.'],
  ['Deployed', { sync: 'dead', syncReason: 'no Lease' }, 'trouble', 'The sync is not running: no Lease.'],
  ['Deployed', {}, 'none', 'The App says so.'],
  ['AwaitingApproval', { health: 'degraded', healthReason: 'it crashes' }, 'trouble', 'It crashes.'],
  ['SourceRefused', { health: 'degraded', healthReason: 'it crashes' }, 'trouble', 'The App says so.'],
  ['PruneHeld', undefined, 'waiting', 'A prune waits for permission.'],
  ['Progressing', undefined, 'busy', 'The App says so.'],
  ['', undefined, 'waiting', 'No server has reconciled this App yet.'],
])('an App that is %s, of an app with %j', ([reason, state, attention, message]) => {
  const said = reason === 'PruneHeld' ? 'A prune waits for `trueup allow-prune -a a -n n`.' : 'The App says so.';
  const status = reason ? { message: said, conditions: [{ type: 'Ready', reason }] } : undefined;
  const source = { git: { url: 'https://me:password@git.example/a.git' } };
  const appObject =
    reason === undefined ? undefined : { metadata: { namespace: 'n', name: 'a' }, spec: { source }, status };
  const { drift = [], ...summary } = { health: 'healthy', sync: 'none', objects: 1, ...state };
  const row = rowOf(
    { id: 'n/a', name: 'a', namespace: 'n', appObject, deployed: state && { summary, drift, clusters: [] } },
    0,
  );
  expect(row).toMatchObject({ attention, message });
  expect(JSON.stringify(row)).not.toContain('password');
});

const OBJECT = { group: '', kind: 'ConfigMap', namespace: 'n', name: 'a' };
const READY = { object: OBJECT, state: 'ready' };
const NEXT = { revision: { number: 2 } };

test.for([
  ['update', {}, {}, 'queued'],
  ['update', {}, { lastRun: 'running' }, 'writing'],
  ['update', {}, NEXT, READY],
  ['update', {}, { ...NEXT, lastRun: 'failed' }, 'queued'],
  ['update', {}, { ...NEXT, sync: { problems: [], refused: {} } }, 'queued'],
  ['update', {}, { sync: { problems: [{ object: OBJECT, message: 'denied' }] } }, { failure: 'denied' }],
  ['update', { objects: [{ ...READY, drift: 'edited' }] }, {}, READY],
  ['update', {}, { ...NEXT, objects: [{ ...READY, drift: 'edited' }] }, 'queued'],
  ['create', { objects: [] }, { objects: [] }, 'queued'],
  ['create', { objects: [] }, { lastRun: 'running' }, READY],
  ['delete', {}, NEXT, 'queued'],
  ['delete', {}, { objects: undefined }, 'queued'],
  ['delete', {}, { objects: [] }, 'gone'],
])("a sync's %s, from %j to %j", ([action, before, now, expected]) => {
  const atRest = { objects: [READY], revision: { number: 1 }, lastRun: 'succeeded' };
  expect(syncProgress({ ...atRest, ...before }, { ...atRest, ...now })({ action, object: OBJECT })).toEqual(expected);
});

test('a line of a diff cannot reorder or hide its text', () => {
  expect(visible('a\u202eb\r\tc é')).toBe('a\\u202eb\\u000d\tc é');
});

test('without its project, a fleet is rolled back in the waves of its latest release, and then one by one', () => {
  const revision = (time, waves) => ({ release: { time, waves } });
  const histories = [
    { cluster: 'a', revisions: [revision('1', [{ clusters: ['a', 'b', 'c'], soak: 0 }])] },
    {
      cluster: 'b',
      revisions: [
        revision('2', [
          { clusters: ['b'], soak: 9 },
          { clusters: ['a'], soak: 0, maxParallel: 2 },
        ]),
      ],
    },
    { cluster: 'c', revisions: [] },
  ];
  expect(rollbackWaves({ waves: [] }, histories)).toEqual([
    { clusters: ['b'], soak: 0, maxParallel: Infinity },
    { clusters: ['a'], soak: 0, maxParallel: 2 },
    { clusters: ['c'], soak: 0, maxParallel: 1 },
  ]);
});
