import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { plan } from '../../src/index.ts';
import { goJson } from '../../src/objects/data/go-json.ts';
import { fixture, ok } from '../support/fixture.js';
import { configMap, secret } from '../support/objects.js';
import { eventually } from '../support/process.js';

const [OLD, NEW] = ['CANARY-old-value', 'CANARY-new "value"\nsecond-CANARY-line'];
const LEAK = new RegExp(`CANARY|${btoa('CANARY')}|67 65 78 65 82 89`);

/** The digest of an object that is no Secret: of its JSON with sorted keys, but with the namespace last. */
function plainDigest(object, namespace) {
  const sorted = (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const plain = JSON.parse(JSON.stringify(object, sorted));
  plain.metadata.namespace = namespace;
  return createHash('sha256').update(JSON.stringify(plain)).digest('hex').slice(0, 32);
}

describe.concurrent("a Secret's values appear nowhere", () => {
  test('in plans, results, status or metadata, and its digest is keyed', async (context) => {
    const t = await fixture(context);
    const printed = [];
    for (const source of [
      [
        secret(
          's',
          { a: OLD, b: OLD },
          { annotations: { 'other.tool/original': `{"data":"${btoa('CANARY-older')}"}` } },
        ),
      ],
      [secret('s', { a: NEW, c: NEW })],
    ]) {
      const planned = await plan(t.cluster, { app: 'app', namespace: t.ns, objects: source });
      printed.push(
        JSON.stringify(planned),
        inspect(planned, { depth: Infinity, showHidden: true }),
        (await t.diff(source)).all,
        (await t.converge(source)).all,
      );
    }
    const { metadata } = await t.get('Secret', 's');
    printed.push(
      (await t.status('-o json')).all,
      JSON.stringify(metadata),
      JSON.stringify((await t.get('Secret', 'trueup.app')).metadata),
    );
    expect(printed.join()).not.toMatch(LEAK);

    ok(await t.delete());
    const source = [secret('s', { a: NEW, c: NEW }), configMap('control')];
    ok(await t.apply(source));
    const digestIn = ({ annotations }) => annotations['trueup.dev/digest'];
    const [again, control] = await Promise.all(
      source.map(async ({ kind, metadata: { name } }) => digestIn((await t.get(kind, name)).metadata)),
    );
    // The ConfigMap proves that this is the hash which somebody would test guesses with.
    expect(control).toBe(plainDigest(source[1], t.ns));
    const data = { a: btoa(NEW), c: btoa(NEW) };
    const guesses = [source[0], { ...source[0], stringData: undefined, data }].map((guess) => plainDigest(guess, t.ns));
    expect(new Set([digestIn(metadata), again, ...guesses]).size).toBe(4);
  });

  test.for([
    ['a dry run', ({ path }) => path.includes('dryRun')],
    ['a write', ({ isWrite }) => isWrite],
  ])('when a webhook quotes them to refuse %s', async ([, isRefused], context) => {
    const t = await fixture(context);
    ok(await t.apply([secret('s', { a: OLD })]));
    const quote = (...values) =>
      `admission webhook "nosy" denied the request: ${values.map((value) => `${value} ${btoa(value)} ${JSON.stringify(value)} [${Buffer.from(value).join(' ')}]`).join(' ')}`;
    t.relay.intercept = (request, { status }) =>
      /\/secrets\/s(\?|$)/.test(request.path) &&
      isRefused(request) &&
      status(400, { message: request.method === 'DELETE' ? quote(OLD) : quote(OLD, NEW) });
    for (const source of [[secret('s', { a: NEW })], [configMap('other')]]) {
      const { code, all } = await t.apply(source, '-o json');
      expect([code, all.includes('nosy'), all]).toEqual([2, true, expect.not.stringMatching(LEAK)]);
    }
  });

  test("when a webhook spells them in Go's way, or cuts them, in any output", async (context) => {
    const t = await fixture(context);
    const password = 'Tr0ub4dor&3horse';
    const spellings = [
      goJson(password),
      goJson(goJson(password)),
      `${password.slice(0, 8)}...`,
      encodeURIComponent(password),
    ];
    const quote = `nosy: ${spellings.join(' ')}`;
    const source = [secret('s', { password })];
    const isOurs = ({ method, path }) => method === 'PATCH' && /\/secrets\/s\?/.test(path);
    const printed = [];

    t.relay.intercept = (request, { status }) =>
      isOurs(request) && status(200, JSON.parse(request.body), { warning: `299 - ${JSON.stringify(quote)}` });
    printed.push((await t.diff(source, '-o markdown --out plan.json')).all);
    const saved = readFileSync(join(t.folder, 'plan.json'), 'utf8');

    const message = `admission webhook "nosy" denied the request: ${quote}`;
    t.relay.intercept = (request, { status }) => isOurs(request) && status(400, { message });
    for (const flags of [[], ['-o json'], ['-o markdown']]) printed.push((await t.diff(source, ...flags)).all);

    for (const text of printed) expect(text).toContain('nosy: "(hidden)"');
    expect(printed.join() + saved).not.toMatch(/Tr0ub|3horse/);
  });

  test("in a policy's warning, or in the server's complaints about their shape", async (context) => {
    const t = await fixture(context);
    const match = {
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': t.ns } },
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['*'], resources: ['secrets'] }],
    };
    const admission = (kind, spec) => ({
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind,
      metadata: { name: t.ns },
      spec,
    });
    await t.kubectl('create -f -', [
      admission('ValidatingAdmissionPolicy', {
        matchConstraints: match,
        validations: [
          { expression: "object.metadata.name != 's'", messageExpression: "'weak: ' + string(object.data.a)" },
        ],
      }),
      admission('ValidatingAdmissionPolicyBinding', { policyName: t.ns, validationActions: ['Warn'] }),
    ]);
    expect(await eventually(async () => (await t.diff([secret('s', { a: OLD })])).stderr)).toContain('weak: (hidden)');

    const printed = await t.refused([
      { ...secret('a', { '.dockerconfigjson': OLD }), type: 'kubernetes.io/dockerconfigjson' },
      { ...secret('b', {}), data: { key: OLD } },
      { ...secret('c', {}), stringdata: { key: OLD } },
      secret('d', { key: { nested: OLD } }),
      { ...secret('e', { key: OLD }), immutable: OLD },
      secret('f', [OLD]),
    ]);
    expect([printed.match(/^error: \S+ Secret/gm).length, printed]).toEqual([6, expect.not.stringMatching(LEAK)]);
  });
});
